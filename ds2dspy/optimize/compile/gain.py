"""The interval of a gain that was measured on several draws of rows and the same items."""

from collections.abc import Sequence
from math import hypot, sqrt

import numpy as np

from ds2dspy.evaluate.stats import Interval, paired_difference

CONFIDENCE = 0.9
"""A claim rests on the lower bound alone, so one in twenty may be false."""
_STUDENT_T = (6.314, 2.920, 2.353, 2.132, 2.015, 1.943, 1.895, 1.860, 1.833)  # 95th percentiles, from 1 degree up
MAX_DRAWS = len(_STUDENT_T) + 1

Marks = Sequence[Sequence[bool]]
"""For each draw, whether each item was right."""


def gain_over_draws(after: Marks, before: Marks, rivals: int = 1) -> Interval:
    """Lucky rows or lucky training lift all items at once, which an interval over items can't see.

    So its width is combined with a t interval for the spread between draws, less the part that items explain.
    The same items picked this finalist among `rivals`, so their part gets Bonferroni's correction. The draws are
    fresh, and need none.
    """
    new, old = np.array(after, dtype=float), np.array(before, dtype=float)
    items = paired_difference(new.mean(0).tolist(), old.mean(0).tolist(), 1 - (1 - CONFIDENCE) / rivals)
    gains = new - old
    draws, n = gains.shape
    residual = gains - gains.mean(0) - gains.mean(1, keepdims=True) + gains.mean()
    explained = (residual**2).sum() / ((draws - 1) * max(n - 1, 1) * n)
    spread = _STUDENT_T[draws - 2] * sqrt(max(0.0, gains.mean(1).var(ddof=1) - explained) / draws)
    low, high = (
        items.value - hypot(items.value - items.low, spread),
        items.value + hypot(items.high - items.value, spread),
    )
    return Interval(items.value, max(-1.0, low), min(1.0, high))
