"""The first rows of a run, and an estimate of the whole."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dspy

from ds2dspy.errors import Stopped
from ds2dspy.files import cache_dir
from ds2dspy.lm.connect import LOCAL
from ds2dspy.lm.throttle import CEILING
from ds2dspy.lm.usage import cost_of
from ds2dspy.previewing.forecast import Range, forecast
from ds2dspy.previewing.meter import Meter, Stopwatch
from ds2dspy.previewing.pace import pace_of
from ds2dspy.program_file import ProgramFile
from ds2dspy.records import Candidate
from ds2dspy.seeds import digest
from ds2dspy.session import Session
from ds2dspy.settings import Options
from ds2dspy.task import Task, load_task


@dataclass(frozen=True)
class Estimate:
    """For the whole run of `rows`, with what the preview used."""

    rows: int
    calls: Range
    tokens: Range
    cost: Range | None
    """In dollars, if the price is known."""
    seconds: tuple[float, float] | None
    """If the server takes `width` requests at once, and if it is no faster than it was. None if nothing was timed."""
    width: int


@dataclass(frozen=True)
class Preview:
    folder: Path
    """Holds the paid replies. A run with it as `out` reuses them."""
    task: Task
    candidates: list[Candidate]
    """Kept and dropped, each with its samples."""
    paid: dict[str, Any]
    estimate: Estimate | None
    """None if the preview `stopped` short."""
    stopped: str | None

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The first lines of the full run's dataset.jsonl."""
        return [candidate.as_line() for candidate in self.candidates if candidate.kept]


def spare_folder(task: str | Path | Task | None, options: Options, lm: dspy.BaseLM | None) -> Path:
    """Where replies go without `out`. Two servers may use one name for different models, so each gets its own."""
    given = load_task(task) if task is not None else options.program and ProgramFile.load(options.program).task
    server = options.base_url or (lm and lm.kwargs.get("api_base"))
    return cache_dir("previews") / digest(given and given.description, server).hex()[:12]


def preview(session: Session, rows: int, sample: int) -> Preview:
    program, gateway = session.program, session.lm.gateway
    meter, candidates, stopped = Meter(), list[Candidate](), None
    gateway.engine = stopwatch = Stopwatch(gateway.engine)
    task = session.read_task()
    with dspy.context(callbacks=[*dspy.settings.callbacks, meter]):
        try:
            session.collect(program, min(sample, rows), candidates)
        except Stopped as stop:
            stopped = str(stop)
    server = digest(session.lm.model, stopwatch.where, session.options.concurrency).hex()
    pace = pace_of(stopwatch.spans, session.folder / "preview.json", server)
    estimate = None
    if not stopped:
        calls, tokens_in, tokens_out = forecast(program, meter, candidates, rows).T
        cost: Any = cost_of(gateway.price, tokens_in, tokens_out)
        fixed = session.options.concurrency or session.lm.model.startswith(LOCAL)
        width = min(gateway.throttle.limit if fixed else CEILING, rows * program.settings.votes)
        estimate = Estimate(
            rows,
            Range.of(calls),
            Range.of(tokens_in + tokens_out),
            None if cost is None else Range.of(cost),
            pace.seconds(Range.of(calls), width) if pace else None,
            width,
        )
    return Preview(session.folder, task, candidates, gateway.paid.priced(gateway.price), estimate, stopped)
