"""The tables that show how much settings and prompts matter."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from statistics import fmean, pvariance

from ds2dspy.optimize.study.arms import Paraphrase, Point
from ds2dspy.optimize.study.cells import Cell, grouped, spread
from ds2dspy.optimize.study.scoring import Score
from ds2dspy.optimize.study.section import Plot, Section, dot, interval, number, percent
from ds2dspy.optimize.study.vote_curve import VotePoint

Outcome = Callable[[Score], float]


def _accuracy(score: Score) -> float:
    return fmean(score.right or [])


def _measure(name: str) -> Outcome:
    return lambda score: score.dataset.measures[name]


def _whole(cells: Sequence[Cell], kind: type) -> Iterator[tuple[str, list[Score]]]:
    """For each task, student and size, the scores of one kind of arm, unless some are missing."""
    of_kind = (cell for cell in cells if isinstance(cell.arm, kind))
    for (task, student, rows), own in grouped(of_kind, lambda c: (c.task, c.student.label, c.rows)).items():
        if all(cell.scored for cell in own):
            yield f"{task}, {student}, {rows:,} rows", [score for cell in own for score in cell.scores]


def explained(scores: Sequence[Score], outcome: Outcome, factor: Callable[[Score], Hashable]) -> float | None:
    """The share of the outcome's variance that lies between the factor's values. On a full grid, shares add up."""
    total = pvariance([outcome(score) for score in scores])
    means = [fmean(map(outcome, group)) for group in grouped(scores, factor).values()]
    return pvariance(means) / total if total else None


def importances(cells: Sequence[Cell]) -> Iterator[Section]:
    for title, scores in _whole(cells, Point):

        def shares(factor: Callable[[Score], Hashable], scores: list[Score] = scores) -> list[float | None]:
            return [explained(scores, outcome, factor) for outcome in (_accuracy, _measure("calls_per_row"))]

        lines = {name: shares(_setting(name)) for name in scores[0].dataset.arm.settings.given()}
        points = shares(lambda score: score.dataset.arm.name)
        alone = [sum(share or 0 for share in column) for column in zip(*lines.values(), strict=True)]
        lines["interactions"] = [all_ and max(all_ - some, 0) for all_, some in zip(points, alone, strict=True)]
        lines["seeds"] = [all_ and max(1 - all_, 0) for all_ in points]
        yield Section(
            f"Importance of the settings: {title}",
            "Percent of the variance over the grid and the seeds. With one seed, its noise counts for the settings.",
            ["Source", "Accuracy", "Calls a row"],
            [[name, *map(percent, line)] for name, line in lines.items()],
        )


def _setting(name: str) -> Callable[[Score], Hashable]:
    return lambda score: getattr(score.dataset.arm.settings, name)


def prompts(cells: Sequence[Cell]) -> Iterator[Section]:
    for title, scores in _whole(cells, Paraphrase):
        reworded = grouped(scores, lambda score: next(iter(score.dataset.arm.prompts), ""))
        original = reworded.pop("")
        # Each group differs in one thing alone: the seeds, or the wording.
        groups = {"seeds, original prompts": [original]} | {
            signature: list(grouped([*original, *own], lambda one: (one.dataset.seed, one.training_seed)).values())
            for signature, own in reworded.items()
        }
        rows = []
        for name, sets in groups.items():
            spreads = [_pooled(sets, outcome) for outcome in (_accuracy, _measure("keep_rate"))]
            rows.append([name, str(len(sets[0])), *map(percent, spreads)])
        yield Section(
            f"Sensitivity to prompts: {title}",
            "Standard deviations in points, between a signature's wordings. A new wording draws new replies as a "
            "new seed does, so it matters only where its spread is clearly above that of the seeds.",
            ["What varies", "Variants", "SD of accuracy", "SD of keep rate"],
            rows,
        )


def _pooled(sets: Sequence[Sequence[Score]], outcome: Outcome) -> float | None:
    spreads = [one for scores in sets if (one := spread(list(map(outcome, scores)))) is not None]
    return fmean(one**2 for one in spreads) ** 0.5 if spreads else None


def votes(curve: Sequence[VotePoint]) -> Iterator[Section]:
    for task, points in grouped(curve, lambda point: point.task).items():
        rows = [
            [
                str(point.votes),
                f"{point.needed / point.votes:.2f} ({point.needed} of {point.votes})",
                interval(point.precision),
                percent(point.keep_rate),
                number(point.calls_per_row, ",.2f"),
                number(point.tokens_per_row, ",.0f"),
            ]
            for point in points
        ]
        dots = [dot(f"N = {p.votes}", round(p.needed / p.votes, 3), p.precision) for p in points if p.precision]
        yield Section(
            f"The vote on labelled items: {task}",
            "Precision is the percent of kept items whose top answer is right, with its 95% interval. Calls and "
            "tokens are those of answering, for each kept item.",
            ["N", "τ", "Precision", "Kept", "Calls a row", "Tokens a row"],
            rows,
            Plot("lines", "τ", "Precision (%)", dots),
        )
