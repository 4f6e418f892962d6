"""Scores gathered over their seeds, and compared."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import TypeVar

from ds2dspy.evaluate.stats import Interval, accuracy, paired_difference
from ds2dspy.optimize.study.scoring import Score

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(values: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for value in values:
        groups.setdefault(key(value), []).append(value)
    return groups


def spread(values: Sequence[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None


@dataclass
class Cell:
    """One task, arm, size and student. It has a result only if every seed has: the lucky ones would flatter it."""

    scores: list[Score]
    reference: "Cell | None" = None

    def __post_init__(self) -> None:
        first = self.scores[0]
        self.task, self.arm, self.rows = first.dataset.task, first.dataset.arm, first.dataset.rows
        self.student = first.student
        self.datasets = list({score.dataset.seed: score.dataset for score in self.scores}.values())
        self.kept = min(dataset.kept for dataset in self.datasets)
        self.scored = all(score.right for score in self.scores)
        self.runs = list({score.folder: score for score in self.scores}.values())
        """Without the seeds that changed nothing."""

    @cached_property
    def by_item(self) -> list[float]:
        return [fmean(seeds) for seeds in zip(*(score.right or [] for score in self.scores), strict=True)]

    @cached_property
    def accuracy(self) -> Interval:
        return accuracy(self.by_item)

    @property
    def difference(self) -> Interval | None:
        if self.scored and self.reference and self.reference.scored:
            return paired_difference(self.by_item, self.reference.by_item)
        return None

    @property
    def seed_spread(self) -> float | None:
        return spread([fmean(score.right or []) for score in self.runs])

    @property
    def unreadable(self) -> float:
        return fmean(score.unreadable or 0 for score in self.scores)

    def measure(self, name: str) -> float | None:
        """The mean over the datasets, of one of `MEASURES`."""
        values = [value for dataset in self.datasets if (value := dataset.measures.get(name)) is not None]
        return fmean(values) if values else None


def cells_of(scores: Sequence[Score]) -> list[Cell]:
    """Each is compared with the first arm: at its own size, or if either is taught nothing, at the largest."""
    groups = grouped(scores, lambda one: (one.dataset.task, one.student.label, one.dataset.arm.name, one.dataset.rows))
    cells = list(map(Cell, groups.values()))
    for rivals in grouped(cells, lambda cell: (cell.task, cell.student.label)).values():
        first = {cell.rows: cell for cell in rivals if cell.arm is rivals[0].arm}
        for cell in rivals:
            if cell.arm is not rivals[0].arm:
                cell.reference = first[cell.rows if cell.arm.shots is None and cell.rows in first else max(first)]
    return cells
