"""Searches a data folder for bytes, also where they are compressed."""

import pyarrow.parquet as pq
import tantivy


def files_holding(folder, word):
    """`word` is in lower case, as the indexes have it."""
    paths = [path for path in folder.rglob("*") if path.is_file() or path.suffix == ".index"]
    return [path for path in paths if _holds(path, word)]


def _holds(path, word):
    if path.suffix == ".index":
        index = tantivy.Index.open(str(path))
        declared = (path / "meta.json").read_text()
        fields = [f"text{n}" for n in range(33) if f'"text{n}"' in declared]
        return any(index.searcher().doc_freq(field, word) for field in fields)
    if path.suffix == ".parquet" and word in repr(pq.read_table(path).to_pydict()):
        return True
    return word.encode() in path.read_bytes()
