"""Every random choice is a hash of what it is for, so it is the same in any process and in any order."""

from collections.abc import Sequence
from hashlib import blake2b
from random import Random
from typing import TypeVar

import orjson

T = TypeVar("T")


def digest(*parts: object) -> bytes:
    return blake2b(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS), digest_size=16).digest()


def seed_of(*parts: object) -> int:
    """31 bits, which every server takes."""
    return int.from_bytes(digest(*parts)[:4]) >> 1


def sample_of(items: Sequence[T], size: int, *parts: object) -> list[T]:
    return Random(digest(*parts)).sample(items, min(size, len(items)))
