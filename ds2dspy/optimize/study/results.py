"""What a study leaves in its folder: tidy CSV files, study.json and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from ds2dspy.evaluate.stats import Interval
from ds2dspy.files import replacing, write_json
from ds2dspy.optimize.study import comparisons, sensitivity
from ds2dspy.optimize.study.cells import Cell, cells_of
from ds2dspy.optimize.study.datasets import MEASURES
from ds2dspy.optimize.study.recipe import Recipe
from ds2dspy.optimize.study.scoring import Score
from ds2dspy.optimize.study.section import Section
from ds2dspy.optimize.study.vote_curve import VotePoint
from ds2dspy.output.earlier import rewriting
from ds2dspy.output.export.writers import write_csv
from ds2dspy.output.report import write_report
from ds2dspy.output.report.study import FORMAT_VERSION
from ds2dspy.session import Session

FILES = ("results.csv", "summary.csv", "votes.csv", "study.json")


@dataclass(frozen=True)
class Study:
    folder: Path
    results: list[dict[str, Any]]
    """The lines of results.csv."""
    sections: list[Section]
    stopped: str | None
    """Why some of the work is missing, or None."""


def write_results(
    session: Session, recipe: Recipe, scores: Sequence[Score], curve: Sequence[VotePoint], stopped: str | None
) -> Study:
    folder, model, cells = session.folder, session.lm.model, cells_of(scores)
    if short := [score.dataset for score in scores if score.dataset.short]:
        names = ", ".join(dict.fromkeys(f"'{dataset.arm.name}'" for dataset in short))
        stopped = f"Short of rows, and so not scored: {names[:300]}. {short[0].short}"
    sections = [
        *comparisons.across_tasks(cells),
        *comparisons.scores(cells),
        *comparisons.student_sizes(cells),
        *comparisons.scorer_agreement(cells),
        *sensitivity.importances(cells),
        *sensitivity.prompts(cells),
        *sensitivity.votes(curve),
        *comparisons.datasets(cells),
    ]
    results = [_run_line(score, model) for score in scores]
    task = "; ".join(subject.name or subject.task for subject in recipe.tasks)
    about = {"format_version": FORMAT_VERSION, "task": task, "model": model, "simulated": recipe.simulated}
    with rewriting(folder, *FILES):
        _write_csv(folder / "results.csv", results)
        _write_csv(folder / "summary.csv", [_cell_line(cell, model) for cell in cells])
        _write_csv(folder / "votes.csv", [_vote_line(point, model) for point in curve])
        write_json(folder / "study.json", about | {"stopped": stopped, "sections": sections})
    write_report(folder)
    return Study(folder, results, sections, stopped)


def _names(score: Score, model: str) -> dict[str, Any]:
    dataset, student = score.dataset, score.student.describe_student()
    return {
        "task": dataset.task,
        "arm": dataset.arm.name,
        "generator": model if dataset.rows and not dataset.arm.data else None,
        "student": student["student"],
        "student_name": score.student.label,
        "scorer": student["scorer"],
        "rows": dataset.rows,
    }


def _run_line(score: Score, model: str) -> dict[str, Any]:
    dataset = score.dataset
    return _names(score, model) | {
        "kept": dataset.kept,
        "seed": dataset.seed,
        "training_seed": score.training_seed,
        "items": score.right and len(score.right),
        "accuracy": score.right and fmean(score.right),
        "unreadable": score.unreadable,
        **{name: dataset.measures.get(name) for name in MEASURES},
        "dataset": (dataset.folder / "dataset.jsonl").as_posix() if dataset.kept else None,
        "predictions": (score.folder / "predictions.jsonl").as_posix() if score.folder and score.right else None,
        "worker": score.worker,
    }


def _cell_line(cell: Cell, model: str) -> dict[str, Any]:
    return _names(cell.scores[0], model) | {
        "kept": cell.kept,
        "runs": len(cell.runs) if cell.scored else 0,
        **_bounds("accuracy", cell.accuracy if cell.scored else None),
        "reference": cell.reference and cell.reference.arm.name,
        **_bounds("difference", cell.difference),
        "seed_sd": cell.seed_spread if cell.scored else None,
        "unreadable": cell.unreadable if cell.scored else None,
        **{name: cell.measure(name) for name in MEASURES},
    }


def _vote_line(point: VotePoint, model: str) -> dict[str, Any]:
    return {"generator": model} | point._asdict() | _bounds("precision", point.precision)


def _bounds(name: str, interval: Interval | None) -> dict[str, float | None]:
    return dict(zip([name, f"{name}_low", f"{name}_high"], interval or [None] * 3, strict=True))


def _write_csv(path: Path, lines: Sequence[dict[str, Any]]) -> None:
    if not lines:
        path.unlink(missing_ok=True)
        return
    rounded = ({name: round(v, 8) if isinstance(v, float) else v for name, v in line.items()} for line in lines)
    with replacing(path) as file:
        write_csv(file, rounded)
