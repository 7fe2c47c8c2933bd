"""What a word is. Queries, indexes and scans all fold text by this one table, so they agree."""

import re
import unicodedata

# Written without spaces, so each character is a word and a term is a phrase of them.
_UNSPACED = re.compile(
    "[\u3005-\u3007\u3041-\u30ff\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff]"
)


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        # Marks count as letters: without them, words in Indic scripts fall apart.
        if unicodedata.category(character)[0] not in "LNM":
            folded = " "
        else:
            folded = f" {character} " if _UNSPACED.match(character) else character.casefold()
        self[code] = folded
        return folded


_FOLDING = _Folding()

# The same folding, for whole buffers of ASCII text.
ASCII_FOLDING = bytes(ord(_FOLDING[code]) for code in range(128)) + bytes(range(128, 256))


def fold(text: str) -> str:
    """`text` as its words, case folded, between spaces."""
    return text.translate(_FOLDING)


def words_of(term: str, *, wildcards: bool = False) -> tuple[str, ...]:
    if not wildcards:
        return tuple(fold(term).split())
    words = "*".join(map(fold, re.split(r"\*+", term))).split()
    # Beside a character that is a word by itself, a star at either end has nothing to match.
    while words and words[0] == "*":
        del words[0]
    while words and words[-1] == "*":
        del words[-1]
    return tuple(words)
