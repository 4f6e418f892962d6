"""Leaves the paper's setting only for one that is shown to be better, or cheaper and no worse.

The search's scores only name the finalists. These meet items that the search never saw. The most promising one for
each claim then meets the paper's setting on fresh draws of rows, and only those draws count as evidence.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from optuna.trial import FrozenTrial

from ds2dspy.errors import Stopped
from ds2dspy.evaluate.stats import Interval, paired_difference
from ds2dspy.optimize.compile.gain import CONFIDENCE, gain_over_draws
from ds2dspy.optimize.compile.journal import Journal
from ds2dspy.optimize.compile.lab import Lab, Scored, TrialFailed
from ds2dspy.optimize.compile.space import Point, in_words, settings_of
from ds2dspy.program import DS2Instruct
from ds2dspy.records import Item
from ds2dspy.seeds import seed_of

log = logging.getLogger(__name__)

Claim = Literal["better", "cheaper"]
CHEAPER = 0.85
"""The most that a cheaper setting costs, as a share of the paper's. A smaller saving may be the rows' luck."""
IDLE_VOTE = 0.05
"""The vote may be given up for its cost only if it overrules at most this share of first samples. Otherwise a tie
more likely says that the student can't tell right rows from wrong ones."""
FLOOR = 0.1
"""A student that scores below this ties on any rows, so its tie can't show that a cheaper setting is no worse."""
PROMISING = 0.6
"""The confidence at which a claim must hold on the search's rows, for fresh ones to be worth paying for."""


@dataclass
class Finalist:
    trial: int
    point: Point
    claim: Claim
    search_score: float
    cost_ratio: float
    score: float | None = None
    gain: Interval | None = None
    draws: int = 0
    """The fresh draws behind `score` and `gain`. With under two, the interval covers only the items' noise."""
    shown: bool = False

    def record(self, scored: Scored, base: Scored, draws: int) -> None:
        self.score, self.gain, self.draws = scored.score, paired_difference(scored.right, base.right, CONFIDENCE), draws


class Choice(NamedTuple):
    point: Point
    finalists: list[Finalist]
    winner: Finalist | None = None
    paper_failed: str | None = None


class _Draw(NamedTuple):
    scored: Scored
    calls_per_row: float


@dataclass
class Referee:
    lab: Lab
    program: DS2Instruct
    journal: Journal
    search_items: Sequence[Item]
    items: Sequence[Item]
    margin: float
    draws: int

    def choose(self) -> Choice:
        paper, completed = self.journal.space.paper, self.journal.completed
        if not completed:
            raise Stopped(f"Every trial failed. The first: {self.journal.trials[0].user_attrs['error']}")
        try:
            finalists = self._finalists([trial for trial in completed if trial.params != paper])
            base = self._on_search_rows(paper) if finalists else None
        except TrialFailed as failure:
            return self._without_paper(str(failure))
        for claim in ("better", "cheaper"):
            rivals = [finalist for finalist in finalists if finalist.claim == claim]
            promising = [finalist for finalist in rivals if base and self._promises(finalist, base)]
            if claim == "cheaper" and not all(map(self._keeps_vote, promising)) and not self._vote_stays_idle():
                promising = list(filter(self._keeps_vote, promising))
            if promising and self._confirms(challenger := self._cheapest_of_best(promising), len(rivals)):
                return Choice(challenger.point, finalists, challenger)
        return Choice(paper, finalists)

    def _finalists(self, trials: list[FrozenTrial]) -> list[Finalist]:
        """At most two for each claim: the one that scored highest, and the cheapest of those that came close."""
        paper = self.journal.space.paper
        rows = self.lab.build(self.program.changed(**settings_of(paper)))
        score = self.lab.submit(rows.examples, self.search_items, self.program.settings.seed)().score

        def entry(trial: FrozenTrial, claim: Claim) -> Finalist:
            cost_ratio = trial.user_attrs["calls_per_row"] / rows.calls_per_row
            return Finalist(trial.number, trial.params, claim, trial.value or 0.0, cost_ratio)

        better = sorted((entry(trial, "better") for trial in trials), key=_rank)
        close = [one for one in better if one.search_score >= better[0].search_score - self.margin]
        # Depth doesn't change a row's cost, so a saving has no reason to change it.
        cheaper = [
            one
            for one in sorted((entry(trial, "cheaper") for trial in trials), key=_rank)
            if one.cost_ratio <= CHEAPER
            and one.point["depth"] == paper["depth"]
            and (self._keeps_vote(one) or rows.overruled <= IDLE_VOTE)
            and one.search_score >= max(FLOOR, score - 2 * self.margin)
        ]
        picked = [*close[:1], *sorted(close, key=_cost)[:1]]
        picked += [*list(filter(self._keeps_vote, cheaper))[:1], *sorted(cheaper, key=_cost)[:1]]
        return list({(one.trial, one.claim): one for one in picked}.values())

    def _keeps_vote(self, finalist: Finalist) -> bool:
        return finalist.point["votes_needed"] >= min(2, self.journal.space.paper["votes_needed"])

    def _vote_stays_idle(self) -> bool:
        """One trial's rows are too few to tell. Confirming needs these draws anyway."""
        paper = self.program.changed(**settings_of(self.journal.space.paper))
        try:
            return fmean(self.lab.build(paper.changed(seed=seed)).overruled for seed in self._seeds()) <= IDLE_VOTE
        except TrialFailed:
            return False

    def _seeds(self) -> list[int]:
        return [seed_of(self.program.settings.seed, "confirm", draw) for draw in range(self.draws)]

    def _promises(self, finalist: Finalist, base: Scored) -> bool:
        try:
            scored = self._on_search_rows(finalist.point)
        except TrialFailed as failure:
            log.warning("The finalist with %s failed. %s", in_words(finalist.point), failure)
            return False
        finalist.record(scored, base, draws=0)
        return paired_difference(scored.right, base.right, PROMISING).low > self._bar(finalist)

    def _cheapest_of_best(self, promising: list[Finalist]) -> Finalist:
        best = max(one.score or 0.0 for one in promising)
        return min((one for one in promising if (one.score or 0.0) >= best - self.margin), key=_cost)

    def _confirms(self, finalist: Finalist, rivals: int) -> bool:
        log.info("Confirming %s on up to %d fresh draws of rows.", in_words(finalist.point), self.draws)
        seeds, points = self._seeds(), [finalist.point, self.journal.space.paper]
        try:
            (first,), (base,) = self._measure(points, seeds[:1])
            finalist.record(first.scored, base.scored, draws=1)
            if first.scored.score - base.scored.score <= self._bar(finalist):
                return False  # the other draws could hardly make up for this one, so they aren't paid for
            more, more_base = self._measure(points, seeds[1:])
        except TrialFailed as failure:
            log.warning("A fresh draw failed, so %s is not confirmed. %s", in_words(finalist.point), failure)
            return False
        after, before = [first, *more], [base, *more_base]
        gain = gain_over_draws([one.scored.right for one in after], [one.scored.right for one in before], rivals)
        finalist.score, finalist.gain, finalist.draws = fmean(one.scored.score for one in after), gain, self.draws
        finalist.cost_ratio = sum(one.calls_per_row for one in after) / sum(one.calls_per_row for one in before)
        finalist.shown = gain.low > self._bar(finalist) and (finalist.claim == "better" or finalist.cost_ratio < 1)
        return finalist.shown

    def _bar(self, finalist: Finalist) -> float:
        return 0.0 if finalist.claim == "better" else -self.margin

    def _measure(self, points: list[Point], seeds: list[int]) -> list[list[_Draw]]:
        """By point, then seed. A seed draws the keywords, questions, samples and training anew."""

        def begin(point: Point, seed: int) -> tuple[Callable[[], Scored], float]:
            rows = self.lab.build(self.program.changed(**settings_of(point), seed=seed))
            return self.lab.submit(rows.examples, self.items, seed), rows.calls_per_row

        begun = [[begin(point, seed) for seed in seeds] for point in points]
        return [[_Draw(wait(), calls_per_row) for wait, calls_per_row in draws] for draws in begun]

    def _on_search_rows(self, point: Point) -> Scored:
        return self._measure([point], [self.program.settings.seed])[0][0].scored

    def _without_paper(self, why: str) -> Choice:
        """Nothing can be compared, so take the search's best, with the vote on if any such trial worked."""
        best = max(self.journal.completed, key=lambda trial: (trial.params["votes_needed"] > 1, trial.value))
        return Choice(best.params, [], paper_failed=why)


def _rank(finalist: Finalist) -> tuple[float, float]:
    return -finalist.search_score, finalist.cost_ratio


def _cost(finalist: Finalist) -> tuple[float, float]:
    return finalist.cost_ratio, -finalist.search_score
