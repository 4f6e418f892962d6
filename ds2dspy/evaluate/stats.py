"""Confidence intervals for an accuracy and for a difference on the same items."""

from collections.abc import Sequence
from math import fsum, sqrt
from statistics import NormalDist
from typing import NamedTuple


class Interval(NamedTuple):
    """What was observed, and the bounds of its confidence interval."""

    value: float
    low: float
    high: float


def accuracy(right: Sequence[float], confidence: float = 0.95) -> Interval:
    """The share of items that are right, with Wilson's interval."""
    n, z = _count(right), _z(confidence)
    share = fsum(right) / n
    centre = (share * n + z * z / 2) / (n + z * z)
    margin = z * sqrt(share * (1 - share) * n + z * z / 4) / (n + z * z)
    return _around(share, centre, margin, floor=0.0)


def paired_difference(after: Sequence[float], before: Sequence[float], confidence: float = 0.95) -> Interval:
    """The mean of `after - before` over the same items, each scored in [0, 1].

    The interval is Agresti and Min's: it counts two more items, of which a half gained, a half lost and one stayed.
    So it keeps some width on a tiny sample and when no item differs, where a bootstrap's or a t-test's has none.
    """
    n = _count(after)
    gains = [float(new) - float(old) for new, old in zip(after, before, strict=True)]
    centre = fsum(gains) / (n + 2)
    variance = (fsum(gain * gain for gain in gains) + 1) / (n + 2) - centre * centre
    return _around(fsum(gains) / n, centre, _z(confidence) * sqrt(variance / (n + 2)), floor=-1.0)


def _count(scores: Sequence[float]) -> int:
    if len(scores) == 0:
        raise ValueError("An interval needs at least one item.")
    return len(scores)


def _z(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def _around(value: float, centre: float, margin: float, floor: float) -> Interval:
    """The centre is pulled inward, so make sure that the bounds still hold the observed value."""
    return Interval(value, max(floor, min(value, centre - margin)), min(1.0, max(value, centre + margin)))
