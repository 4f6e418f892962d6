"""Finds questions that repeat an earlier one: MinHash proposes a few, and their exact similarity decides."""

from array import array
from bisect import insort
from itertools import pairwise
from zlib import crc32

from rensa import RMinHash

from ds2dspy.screen.words import STOCK_WORDS, words

SIMILARITY = 0.75
"""The least Jaccard similarity of two duplicates, over their content words and pairs of them."""

BANDS, BAND_ROWS = 8, 3  # a pair at SIMILARITY shares a band 99 times in 100
BUCKET_SIZE = 4
NEGATIONS = frozenset({"not", "except", "never", "least", "false", "incorrect"})


class NearDuplicates:
    """Texts by position. Once every smaller position is in, `earlier` doesn't depend on the order of arrival.

    Two texts are duplicates when they have the same numbers, operators and negations, and nearly the same content
    words in nearly the same order.
    """

    def __init__(self) -> None:
        self._sketches: dict[int, array[int]] = {}  # a text's bucket keys, then its shingles
        self._buckets: dict[int, int | list[int]] = {}  # most hold one position, and a list would double the memory

    def add(self, position: int, text: str) -> None:
        keys, shingles = _sketch(text)
        self._sketches[position] = array("I", keys + shingles)
        for key in keys:
            if self._buckets.setdefault(key, position) != position:
                # A crowded bucket stands for a template, and true duplicates meet in another one. Keeping its
                # smallest positions bounds the work, and gives the same bucket in any order of arrival.
                bucket = self._bucket(key)
                if position not in bucket:
                    insort(bucket, position)
                self._buckets[key] = bucket[:BUCKET_SIZE]

    def earlier(self, position: int) -> int | None:
        """The smallest position before this one that holds a near-duplicate of its text."""
        sketch = self._sketches[position]
        shingles = set(sketch[_KEYS:])
        for other in sorted({other for key in sketch[:_KEYS] for other in self._bucket(key) if other < position}):
            theirs = self._sketches[other]
            shared = len(shingles.intersection(theirs[_KEYS:]))
            if shared >= SIMILARITY * (len(shingles) + len(theirs) - _KEYS - shared):
                return other
        return None

    def _bucket(self, key: int) -> list[int]:
        held = self._buckets[key]
        return [held] if isinstance(held, int) else held


_KEYS = BANDS + 1


def _sketch(text: str) -> tuple[list[int], list[int]]:
    """A text's bucket keys and its shingles, as hashes that are the same in every process."""
    every = words(text) or ["".join(text.split())]
    content = [word.removesuffix("s") or word for word in every if word not in STOCK_WORDS] or every
    shingles = {*content, *map(" ".join, pairwise(content))}
    minhash = RMinHash(num_perm=BANDS * BAND_ROWS, seed=0)
    minhash.update(list(shingles))
    digest = array("I", minhash.digest())
    # What changes the answer goes into every key, so that texts that differ in it never meet.
    decisive = crc32(" ".join(sorted({word for word in every if word[:1] < "a" or word in _SIGNS})).encode())
    keys = [crc32(digest[band::BANDS], decisive + band) for band in range(BANDS)]
    whole = crc32(" ".join(content).encode(), decisive)  # finds a plain repeat however crowded the bands are
    return [*keys, whole], [crc32(shingle.encode()) for shingle in shingles]


_SIGNS = NEGATIONS | set("×÷√≤≥≠−")
