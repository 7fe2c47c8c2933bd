"""What a word is. Queries, indexes and scans all fold text by this one table, so they agree."""

import functools
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

# Written without spaces, so each character is a word and a term is a phrase of them.
_UNSPACED = (
    "[\u3005-\u3007\u3041-\u30ff\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff]"
)
_is_unspaced = re.compile(_UNSPACED).fullmatch
# Where something parts two of them, a token that no word equals keeps a phrase from crossing.
_GAP, _GAP_TOKEN = re.compile(f"   (?<={_UNSPACED}   ) *(?={_UNSPACED})"), "_"
# Marks that only choose how a symbol looks, as after most emoji.
_is_variation = re.compile("[\ufe00-\ufe0f\u20e3\U000e0100-\U000e01ef]").fullmatch
_CASED = range(0x1F000)  # no later character has a letter case
_CLUE_LENGTH = 32


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        # Marks count as letters: without them, words in Indic scripts fall apart.
        if unicodedata.category(character)[0] not in "LNM" or _is_variation(character):
            folded = " "
        else:
            folded = f" {character} " if _is_unspaced(character) else character.casefold()
        self[code] = folded
        return folded


_FOLDING = _Folding()

# The same folding, for whole buffers of ASCII text.
ASCII_FOLDING = bytes(ord(_FOLDING[code]) for code in range(128)) + bytes(range(128, 256))


def fold(text: str) -> str:
    """`text` as its words, case folded, between spaces."""
    folded = text.translate(_FOLDING)
    return folded if folded.isascii() else _GAP.sub(f" {_GAP_TOKEN} ", folded)


def fold_with_origins(text: str) -> tuple[str, Sequence[int]]:
    """`fold`, but for the widths of gaps, and where in `text` each character comes from."""
    folded = text.translate(_FOLDING)
    if len(folded) == len(text):
        return folded, range(len(text))
    origins = [at for at, character in enumerate(text) for _ in _FOLDING[ord(character)]]
    return _GAP.sub(lambda gap: _GAP_TOKEN.center(len(gap[0])), folded), origins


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


def folded_pattern(words: Sequence[str]) -> str:
    """A regular expression for folded text that holds the words."""
    return f"(?:^| ){phrase_pattern(words)}(?: |$)"


def phrase_pattern(words: Sequence[str]) -> str:
    """The words themselves, without what bounds them. A lone star is any words."""
    spelled = (
        "(?:[^ ]+ +)*" if word == "*" else "[^ ]*".join(map(re.escape, word.split("*"))) + " +"
        for word in words
    )
    return "".join(spelled).removesuffix(" +")


def clue_pattern(words: Sequence[str]) -> str:
    """A regular expression for text as it was written. Text without a match lacks the words."""
    runs: list[str] = []
    for unspaced, some in itertools.groupby(words, lambda word: bool(_is_unspaced(word))):
        runs += ("" if unspaced else "*").join(some).replace(_GAP_TOKEN, "").split("*")
    spellings = _spellings()
    clue = "".join(f"[{c}{spellings.get(c, '')}]" for c in max(runs, key=len)[:_CLUE_LENGTH])
    return f"{clue}|[{spellings['']}]"


@functools.cache
def _spellings() -> dict[str, str]:
    """The other characters that fold to each one; under "", those that fold to several."""
    spellings: defaultdict[str, str] = defaultdict(str)
    for character in map(chr, _CASED):
        if (folded := character.casefold()) != character:
            spellings[folded if len(folded) == 1 else ""] += character
    return dict(spellings)
