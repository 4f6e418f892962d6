import numpy as np
import pytest

from ds2dspy.evaluate.stats import accuracy, paired_difference


@pytest.mark.parametrize(
    ("right", "n", "low", "high"), [(81, 263, 0.2553, 0.3662), (0, 20, 0, 0.1611), (29, 29, 0.8830, 1)]
)
def test_accuracy_has_wilsons_bounds(right, n, low, high):
    assert accuracy([True] * right + [False] * (n - right)) == pytest.approx((right / n, low, high), abs=1e-4)


@pytest.mark.parametrize("n", [1, 5, 1000])
def test_a_difference_keeps_its_width_when_no_item_differs(n):
    value, low, high = paired_difference([1] * n, [1] * n)
    assert value == 0
    assert -low == high > 1 / (n + 2)


def test_two_gains_in_two_items_prove_nothing():
    assert paired_difference([1, 1], [0, 0]).low < 0


def test_pairing_finds_a_gain_that_separate_intervals_miss():
    before, after = [True] * 50 + [False] * 50, [True] * 60 + [False] * 40
    assert accuracy(after).low < accuracy(before).high
    gain = paired_difference(after, before)
    assert 0 < gain.low < gain.value == 0.1 < gain.high
    assert paired_difference(after, before, confidence=0.99).low < gain.low


@pytest.mark.parametrize("n", [5, 20, 128])
@pytest.mark.parametrize(("gained", "lost"), [(0.01, 0), (0.1, 0.1), (0.25, 0.03), (0.6, 0.1)])
def test_the_interval_covers_the_true_difference(n, gained, lost):
    draws = np.random.default_rng(0).random((1500, n))
    intervals = [paired_difference((draw < gained).tolist(), (draw > 1 - lost).tolist()) for draw in draws]
    assert np.mean([low <= gained - lost <= high for _, low, high in intervals]) >= 0.92


@pytest.mark.parametrize("n", [5, 128])
def test_the_interval_covers_the_difference_of_means_over_seeds(n):
    rng = np.random.default_rng(0)
    chance = rng.uniform(0, 0.8, (1500, n))
    pairs = zip(rng.binomial(3, chance + 0.2) / 3, rng.binomial(1, chance), strict=True)
    intervals = [paired_difference(after, before) for after, before in pairs]
    assert np.mean([low <= 0.2 <= high for _, low, high in intervals]) >= 0.92


def test_no_items_or_unpaired_items_are_refused():
    with pytest.raises(ValueError, match="at least one item"):
        accuracy([])
    with pytest.raises(ValueError, match="shorter"):
        paired_difference([1, 0], [1])
