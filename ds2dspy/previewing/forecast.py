"""From a few rows to many: plays out the rest of the run many times, on what the few leave likely."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ds2dspy.answers import votes_needed
from ds2dspy.previewing.meter import Meter, Work
from ds2dspy.program import DS2Instruct
from ds2dspy.records import BLOOM_LEVELS, PAIR_LEVELS, Candidate
from ds2dspy.settings import Settings

DRAWS = 4000
CONFIDENCE = 0.99
_LEAST_SPREAD = 0.1
"""Replies differ in length by at least this share, even if a few happen not to."""


class Range(NamedTuple):
    low: float
    likely: float
    high: float

    @classmethod
    def of(cls, draws: np.ndarray) -> "Range":
        return cls(*np.quantile(draws, [(1 - CONFIDENCE) / 2, 0.5, (1 + CONFIDENCE) / 2]).tolist())


def forecast(program: DS2Instruct, meter: Meter, candidates: Sequence[Candidate], rows: int) -> np.ndarray:
    """`DRAWS` possible totals of a run of `rows`, the candidates so far included: calls, tokens in, tokens out."""
    rng, settings = np.random.default_rng(0), program.settings
    grown, written, voted = (meter.work[stage] for stage in (program.grower, program.writer, program.voter))
    so_far = sum(work.used for stage in meter.work.values() for work in stage)
    missing = rows - sum(candidate.kept for candidate in candidates)
    if missing <= 0:
        return np.tile(so_far, (DRAWS, 1))

    vote_calls = {id(work.arguments[-1]): work.used[0] for work in voted}
    fates = [(vote_calls.get(id(candidate.question), 0), candidate.kept) for candidate in candidates]
    more_candidates, more_votes = _voting(fates, missing, settings, rng)
    writes = len(candidates) + more_candidates
    more_writes = more_candidates * np.mean([work.used[0] for work in written])
    # Keywords come in waves, each up to three times the last, until the busiest queue has enough or none are new.
    share = max(settings.pair_share / len(PAIR_LEVELS), (1 - settings.pair_share) / len(BLOOM_LEVELS))
    times = writes * share / sum(len(work.result.keywords) for work in grown)
    more_growing = np.maximum(times * rng.uniform(0, 5, DRAWS) - 1, 0) * sum(work.used[0] for work in grown)
    stages = [(voted, more_votes), (written, more_writes), (grown, more_growing)]
    return so_far + np.sum([_using(calls, seen, rng) for seen, calls in stages], axis=0)


def _voting(
    fates: list[tuple[float, bool]], missing: int, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The further candidates, and their votes' calls, until `missing` more are kept.

    A Bayesian bootstrap of each candidate's calls and fate. Three more, at a lower weight, stand for what a few rows
    may not have shown: the quickest vote, a long one that keeps, and a long one that drops.
    """
    longest = max(settings.votes, *(calls for calls, _ in fates))
    quickest = settings.votes if settings.draw_all else votes_needed(settings.votes, settings.tau)
    calls, kept = map(np.array, zip(*fates, (quickest, True), (longest, True), (longest, False), strict=True))
    weights = rng.dirichlet([1.0] * len(fates) + [1.0, 0.5, 0.5], DRAWS)
    weights[: DRAWS // 10, -2:] = 0  # a model may also never disagree with itself
    weights += 1e-12
    keep_rate = weights[:, kept].sum(1) / weights.sum(1)
    dropped = rng.negative_binomial(missing, keep_rate)
    votes = sum(
        rng.multinomial(count, weights[:, side] / weights[:, side].sum(1, keepdims=True)) @ calls[side]
        for count, side in [(missing, kept), (dropped, ~kept)]
    )
    return missing + dropped, np.asarray(votes)


def _using(calls: np.ndarray, seen: list[Work], rng: np.random.Generator) -> np.ndarray:
    """What `calls` more calls like those `seen` use. The fewer were seen, the less sure their mean length is."""
    used = np.array([work.used for work in seen if work.used[0]])
    mean = used.sum(0) / used[:, 0].sum()
    spread = np.maximum((used / used[:, :1]).std(0, ddof=len(used) > 1) / np.maximum(mean, 1), _LEAST_SPREAD)
    luck = rng.standard_t(max(len(used) - 1, 3), DRAWS) * np.sqrt(1 / len(used) + 1 / np.maximum(calls, 1))
    factor = np.exp(np.outer(luck, spread * [0, 1, 1]))
    return calls[:, None] * mean * factor
