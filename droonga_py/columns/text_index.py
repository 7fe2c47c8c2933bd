"""A segment's tantivy index, which leads from words to rows. It only ever saves a scan."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tantivy

from droonga_py.columns.column import Column, Rows
from droonga_py.columns.frame import Table
from droonga_py.columns.text import folded, searched_text
from droonga_py.model.limits import MIB
from droonga_py.query import tree
from droonga_py.store import files
from droonga_py.store.sources import checksum_of

_ROW = "row"
_HEAP_BYTES = 96 * MIB
_STEP_ROWS = 16_384
_BETWEEN_VALUES = " | "  # a token that no word equals, so that no phrase spans two values
_LONGEST_TOKEN = 65_000  # tantivy drops longer ones without a sign


def _field(position: int) -> str:
    return f"text{position}"


Texts = dict[int, list[Column]]  # as `searched_text` numbers them


def texts_to_index(table: Table, text_fields: Sequence[str]) -> Texts:
    """Empty when there is no text, or a word that an index cannot hold."""
    texts: defaultdict[int, list[Column]] = defaultdict(list)
    for position, column in searched_text(table, text_fields):
        if _has_overlong_word(column.plain()):
            return {}
        texts[position].append(column)
    return texts


def write_index(path: Path, texts: Texts, count: int) -> None:
    schema = tantivy.SchemaBuilder().add_unsigned_field(_ROW, fast=True)
    for position in texts:
        schema = schema.add_text_field(_field(position), tokenizer_name="whitespace")
    path.mkdir()
    writer = tantivy.Index(schema.build(), str(path)).writer(_HEAP_BYTES, num_threads=1)
    for start in range(0, count, _STEP_ROWS):
        for document in _documents(texts, start, min(start + _STEP_ROWS, count)):
            writer.add_json(document)
    writer.commit()
    writer.wait_merging_threads()
    _empty_document_store(path)
    files.sync(path)


def _empty_document_store(path: Path) -> None:
    """No field is stored, yet tantivy spends 4 bytes a row on saying so: a quarter of the index.

    Nothing reads documents back, so the store of a one-row index serves as well.
    """
    scratch = path / "scratch"
    scratch.mkdir()
    schema = tantivy.SchemaBuilder().add_unsigned_field(_ROW, fast=True).build()
    writer = tantivy.Index(schema, str(scratch)).writer(_HEAP_BYTES, num_threads=1)
    writer.add_document(tantivy.Document())
    writer.commit()
    writer.wait_merging_threads()
    empty = next(scratch.glob("*.store")).read_bytes()
    files.remove(scratch)
    for store in list(path.glob("*.store")):
        files.replace(store, empty)


def _has_overlong_word(strings: pa.Array) -> bool:
    # Folding can triple a string's size.
    long = strings.filter(pc.greater(pc.binary_length(strings), _LONGEST_TOKEN // 3))
    words = pc.ascii_split_whitespace(folded(long)).flatten()
    return bool((pc.max(pc.binary_length(words)).as_py() or 0) > _LONGEST_TOKEN)


def _documents(texts: Texts, start: int, stop: int) -> list[str]:
    """JSON for each row. Folded text holds nothing that needs escaping."""
    parts = [f'{{"{_ROW}":', pa.array(np.arange(start, stop)).cast(pa.string())]
    for position, columns in texts.items():
        pieces = [column.slice(start, stop) for column in columns]
        pieces = [Column(folded(piece.plain()), piece.rows) for piece in pieces]
        joined = Column.joined(pieces, stop - start, repeats=True)
        text = joined.values
        if joined.rows is not None:
            offsets = np.searchsorted(joined.rows, np.arange(stop - start + 1)).astype(np.int32)
            text = pc.binary_join(pa.ListArray.from_arrays(offsets, text), _BETWEEN_VALUES)
        parts += [f',"{_field(position)}":"', text, '"']
    documents: list[str] = (
        pc.binary_join_element_wise(*parts, "}", "").to_numpy(zero_copy_only=False).tolist()
    )
    return documents


def index_files(path: Path) -> list[Path]:
    return sorted(path.glob("[!.]*"))  # the hidden ones are locks and bookkeeping


@functools.lru_cache(4096)  # an index is opened again whenever more are in use than stay open
def _verify(path: Path, checksum: str) -> None:
    if checksum_of(index_files(path)) != checksum:
        raise ValueError(f"the index {path} is damaged")


class TextIndex:
    def __init__(self, path: Path, text_fields: Sequence[str], checksum: str) -> None:
        """Raises OSError or ValueError for a damaged index, which tantivy would not notice."""
        _verify(path, checksum)
        index = tantivy.Index.open(str(path))
        self._schema = index.schema
        self._searcher = index.searcher()
        self._text_fields = list(text_fields)
        self._description = path / "meta.json"
        declared = self._description.read_text()
        self._filled = {n for n in range(len(text_fields) + 1) if f'"{_field(n)}"' in declared}

    def is_deleted(self) -> bool:
        """An open index keeps its files' space in use."""
        return not self._description.exists()

    def translate(self, query: tree.Query) -> tantivy.Query | None:
        """The same query for the index, or None if it needs the columns too."""
        match query:
            case tree.Text(tree.Words(words)):
                return self._words(words, self._filled)
            case tree.Field(str(name), tree.Words(words, None)) if name in self._text_fields:
                return self._words(words, self._filled & {self._text_fields.index(name)})
            case tree.And(operands) | tree.Or(operands) if operands:
                occur = tantivy.Occur.Must if isinstance(query, tree.And) else tantivy.Occur.Should
                clauses = [(occur, c) for c in map(self.translate, operands) if c is not None]
                if len(clauses) == len(operands):
                    return tantivy.Query.boolean_query(clauses)
        return None

    def _words(self, words: Sequence[str], positions: set[int]) -> tantivy.Query | None:
        stars = sum(word.count("*") for word in words)
        # The index gives up on a phrase whose wildcards expand to many words.
        if stars and (len(words) > 1 or stars > 3 or len(words[0]) > 32):
            return None
        clauses = []
        for field in map(_field, positions):
            if stars:
                pattern = ".*".join(map(re.escape, words[0].split("*")))
                clause = tantivy.Query.regex_query(self._schema, field, pattern)
            elif len(words) == 1:
                clause = tantivy.Query.term_query(self._schema, field, words[0], "basic")
            else:
                clause = tantivy.Query.phrase_query(self._schema, field, list(words))
            clauses.append((tantivy.Occur.Should, clause))
        return clauses[0][1] if len(clauses) == 1 else tantivy.Query.boolean_query(clauses)

    def count(self, query: tantivy.Query, start: int, stop: int) -> int:
        counting = {"rows": {"value_count": {"field": _ROW}}}
        return int(
            self._searcher.aggregate(self._within(query, start, stop), counting)["rows"]["value"]
        )

    def rows(self, query: tantivy.Query, start: int, stop: int) -> Rows:
        """The matching rows from `start` to `stop`, in no order."""
        hits = self._searcher.search(
            self._within(query, start, stop), stop - start, False, _ROW
        ).hits
        return np.array([row for row, _ in hits], np.int64)

    def _within(self, query: tantivy.Query, start: int, stop: int) -> tantivy.Query:
        if stop - start >= self._searcher.num_docs:
            return query
        unsigned = tantivy.FieldType.Unsigned
        rows = tantivy.Query.range_query(self._schema, _ROW, unsigned, start, stop - 1)
        # Not `and_must_match`, which would make the clauses of an OR optional.
        return tantivy.Query.boolean_query([(tantivy.Occur.Must, one) for one in (query, rows)])
