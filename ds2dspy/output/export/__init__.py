"""A run's rows in the layouts that trainers read."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ds2dspy.checked import did_you_mean
from ds2dspy.errors import UserError
from ds2dspy.files import replacing
from ds2dspy.output.earlier import EARLIER
from ds2dspy.output.export import hub
from ds2dspy.output.export.layouts import LAYOUTS, Layout, why_few_pairs
from ds2dspy.output.export.writers import Record, write_json_array, write_json_lines
from ds2dspy.output.run import Run
from ds2dspy.seeds import digest

log = logging.getLogger(__name__)

_RUN_FILES = {"dataset.jsonl", "dropped.jsonl", "samples.jsonl", "keywords.jsonl", "run.json", "program.json"}
_RUN_FILES |= {
    "compile.json",
    "scores",
    "study.json",
    "study.journal",
    "results.csv",
    "summary.csv",
    "votes.csv",
    "arms",
    EARLIER,
}
_SUFFIXES = {".jsonl": ".jsonl", ".json": ".jsonl", ".csv": ".csv", ".parquet": ".parquet"}


@dataclass(frozen=True)
class Exported:
    files: dict[str, Path]
    """By split: `train`, and `validation` if one was asked for."""
    counts: dict[str, int]
    rows: int
    """In the run. Only some rows give a preference pair."""
    note: str | None = None
    url: str | None = None


def export(
    folder: str | Path | Run,
    format: str = "messages",
    *,
    to: str | Path,
    validation: float = 0.0,
    seed: int = 0,
    push: str | None = None,
    public: bool = False,
) -> Exported:
    """Write the rows of the run in `folder` to the path `to`.

    `validation` is the share of rows to hold out, drawn by `seed`, the same for every format. `push` names a Hub
    repository for the `hub` format. It is private unless `public`.
    """
    is_folder = str(to).endswith(("/", os.sep))
    format, to = format.lower(), Path(to).expanduser()
    if format not in LAYOUTS:
        raise UserError(f"There is no export format '{format}'. {did_you_mean(format, LAYOUTS)}")
    if not 0 <= validation < 1:
        raise UserError(f"--validation is a share of the rows, below 1, not {validation:g}. For a tenth, use 0.1.")
    if (push and format != "hub") or (public and not push):
        raise UserError("--push goes with --format hub, and --public with --push.")
    run, layout = folder if isinstance(folder, Run) else Run(folder), LAYOUTS[format]
    ids = [_checked_id(row) for row in run.lines("dataset")]
    if not ids:
        raise UserError(f"{run.folder} has no rows to export. Generate some first.")
    held_out = _held_out(ids, validation, seed)
    paths = _paths(to, format, is_folder)
    files = paths if held_out else {"train": paths["train"]}
    for path in files.values():
        _check_target(path)
    if layout.write is write_json_lines and to.suffix.lower() == ".json":
        layout = layout._replace(write=write_json_array)

    note = why_few_pairs(run) if format == "preference" else None
    with ExitStack() as stack:
        counts = {split: _write(run, layout, split, held_out, path, stack) for split, path in files.items()}
        if empty := [split for split, count in counts.items() if not count]:
            among = f" in the {empty[0]} split" if held_out else ""
            raise UserError(f"0 of {len(ids):,} rows gave a pair{among}, so nothing was written. {note}")
    if format == "hub":
        hub.write_card(run, to, counts)
    if not held_out and paths["validation"].exists():
        if format == "hub":
            paths["validation"].unlink()
        else:
            log.warning(
                "%s is from an earlier export. Its rows are now in %s too.", paths["validation"], files["train"]
            )
    return Exported(files, counts, len(ids), note, hub.push(to, push, public) if push else None)


def _checked_id(row: Record) -> str:
    """A row holds its response twice, and the formats differ in which they take."""
    said = row["messages"][-1]["content"]
    if row.get("response", said) != said:
        raise UserError(
            f"In the row {row['id']}, `response` differs from the last of its `messages`, so the formats would "
            "disagree. Make your edit in both, in dataset.jsonl."
        )
    return row["id"]


def _held_out(ids: list[str], share: float, seed: int) -> set[str]:
    """By a hash of the id, so that a row keeps its side in every format."""
    if not share:
        return set()
    ranked = sorted(set(ids), key=lambda id: digest(str(seed), id))
    if len(ranked) < 2:
        raise UserError("One row can't be split. Drop --validation, or generate more rows.")
    return set(ranked[: min(max(round(share * len(ranked)), 1), len(ranked) - 1)])


def _paths(to: Path, format: str, is_folder: bool) -> dict[str, Path]:
    if format == "hub":
        hub.check_folder(to)
        return {split: to / name for split, name in hub.FILES.items()}
    suffix = LAYOUTS[format].suffix
    if is_folder or to.is_dir():
        to /= format + suffix
    if _SUFFIXES.get(to.suffix.lower(), suffix) != suffix:
        raise UserError(f"The format {format} is a {suffix} file, but --to ends in {to.suffix}. Change one of them.")
    return {"train": to, "validation": to.with_suffix(f".validation{to.suffix}")}


def _check_target(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a plain file. Choose another --to.")
    path = path.resolve()
    if runs := [folder for folder in path.parents if (folder / "run.json").exists()]:
        name = path.relative_to(runs[0]).parts[0].lower()
        if name in _RUN_FILES or name.startswith((".", "replies.", "trials", "report.", "preview.", "evaluations")):
            raise UserError(f"{path} belongs to the run in {runs[0]}. Choose another --to.")


def _write(run: Run, layout: Layout, split: str, held_out: set[str], path: Path, stack: ExitStack) -> int:
    """The file takes its place when `stack` closes, so a failure leaves every split as it was."""
    count = 0

    def records() -> Iterator[Record]:
        nonlocal count
        for id, record in layout.records(run):
            if (id in held_out) == (split == "validation"):
                count += 1
                yield record

    path.parent.mkdir(parents=True, exist_ok=True)
    layout.write(stack.enter_context(replacing(path)), records())
    return count
