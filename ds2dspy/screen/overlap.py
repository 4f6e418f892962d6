"""Finds the benchmark question that a text copies, in whole or in part."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate, chain, product
from typing import Self

import regex

from ds2dspy.screen.words import SENTENCE_END, STOCK_WORDS, UNSPACED, words

RUN = 10
"""This many words in a row, in wording that is one question's own, are an overlap."""
SHARE = 0.5
"""So is more than this share of a question's own wording, wherever it stands in the text."""
SHORT = 6
"""A question with fewer trigrams of its own than this must be there whole."""
PHRASE = 4
"""A question of up to this many words, such as "the money supply", must be a sentence of its own."""

_STOCK = STOCK_WORDS | frozenset(
    "above below cause diagnosis false initial management next not one patient step symptoms".split()  # noqa: SIM905
)
_UNSPACED = regex.compile(f"[{UNSPACED}]")


class Overlap:
    """Benchmark questions, known by their own wording: the word trigrams that others in the benchmark don't use."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._whole: dict[tuple[str, ...], int] = {}
        for index, text in enumerate(texts):
            self._whole.setdefault(tuple(chain(*_sentences(text))), index)
        self._whole.pop((), None)
        uses = Counter(gram for question in self._whole for gram in set(_trigrams(question)))
        self._owners: dict[str, list[int]] = defaultdict(list)
        self._sizes: dict[int, int] = {}
        self._short_lengths: set[int] = set()
        for question, index in self._whole.items():
            grams = set(_trigrams(question)) - {""}
            rarest = min((uses[gram] for gram in grams), default=0)
            own = [gram for gram in grams if uses[gram] <= rarest + 1]
            if sum(map(_weight, own)) >= SHORT:
                self._sizes[index] = len(own)
                for gram in own:
                    self._owners[gram].append(index)
            elif len(question) > 1:
                self._short_lengths.add(len(question))

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, and DSPy's optimisers copy the program that holds it

    def find(self, text: str) -> int | None:
        """The index of a question that `text` overlaps."""
        sentences = _sentences(text)
        every = tuple(chain(*sentences))
        if every in self._whole:
            return self._whole[every]
        breaks = {0, *accumulate(map(len, sentences))}
        for end, length in product(sorted(breaks), self._short_lengths):
            ending = every[end - length : end] if end - length in breaks or PHRASE < length <= end else ()
            if ending in self._whole and not _STOCK.issuperset(ending):
                return self._whole[ending]
        return self._by_trigrams(_trigrams(every))

    def _by_trigrams(self, grams: list[str]) -> int | None:
        places: dict[int, list[int]] = defaultdict(list)
        for place, gram in enumerate(grams):
            for index in self._owners.get(gram, ()):
                places[index].append(place)
        shares = {index: len({grams[place] for place in found}) / self._sizes[index] for index, found in places.items()}
        for index in sorted(shares, key=lambda index: (-shares[index], index)):
            if shares[index] > SHARE or _has_run(places[index], grams):
                return index
        return None


def _sentences(text: str) -> list[list[str]]:
    return [words(sentence) for line in text.splitlines() for sentence in SENTENCE_END.split(line)]


def _has_run(places: list[int], grams: list[str]) -> bool:
    length = 0.0
    for before, place in zip([-2, *places], places, strict=False):
        length = (length if place == before + 1 else 2) + _weight(grams[place])
        if length >= RUN:
            return True
    return False


def _trigrams(every: tuple[str, ...]) -> list[str]:
    """Each three words in a row, or "" where all three are stock words."""
    return [
        "" if _STOCK.issuperset(gram) else " ".join(gram) for gram in zip(every, every[1:], every[2:], strict=False)
    ]


def _weight(gram: str) -> float:
    """A character of an unspaced script is about half a word."""
    return 0.5 if _UNSPACED.match(gram) else 1
