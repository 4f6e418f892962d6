"""What every command that pays for replies opens first: the folder, the store, the caps, the model, the program."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import dspy

from ds2dspy.corpus import open_corpus
from ds2dspy.errors import Stopped, UserError
from ds2dspy.lm.ask import sampling
from ds2dspy.lm.connect import StoredLM, connect
from ds2dspy.lm.gateway import Gateway
from ds2dspy.lm.loop import run_sync
from ds2dspy.lm.store import Store
from ds2dspy.lm.usage import Budget, Usage, cost_of
from ds2dspy.output.folder import DatasetFiles, claim, open_store
from ds2dspy.output.run import FORMAT_VERSION, Run
from ds2dspy.program import DS2Instruct
from ds2dspy.program_file import ProgramFile
from ds2dspy.records import Candidate, Status
from ds2dspy.screen.overlap import Overlap
from ds2dspy.settings import MAX_ROWS, Options
from ds2dspy.stages.stream import Source
from ds2dspy.task import Task, load_task

log = logging.getLogger(__name__)

Watch = Callable[[Status], None]
CUT_OFFS_TO_STOP = 12


def check_rows(rows: object, flag: str = "--rows") -> None:
    if not isinstance(rows, int) or not 1 <= rows <= MAX_ROWS:
        raise UserError(f"{flag} must be a whole number from 1 to {MAX_ROWS:,}, not {rows!r}.")


class Session:
    """Get one from `open_session`."""

    lm: StoredLM
    program: DS2Instruct
    store: Store

    def __init__(self, folder: Path, options: Options, watch: Watch | None) -> None:
        self.folder, self.options = folder, options
        self.budget = Budget(options.max_calls, options.max_cost)
        self.excluded: list[str] = []
        """The benchmark questions that no row may overlap."""
        self._watch = watch
        self._step: tuple[str, int, int | None] = ("starting", 0, None)
        self._dropped = 0
        self._began = time.monotonic()
        self._gateways: list[Gateway] = []
        self._stack = ExitStack()

    def progress(self, step: str, done: int, total: int | None) -> None:
        self._step = (step, done, total)
        self._show()

    def connect(self, model: str | dspy.BaseLM, base_url: str | None = None, **options: Any) -> StoredLM:
        """A model that shares this session's store and caps, such as a student. It closes with the session."""
        options = {"concurrency": self.options.concurrency, "timeout": self.options.timeout} | options
        options.setdefault("on_reply", self._show)
        lm = connect(model, self.store, self.budget, base_url=base_url, progress=self._loading, **options)
        self._stack.callback(lm.close)
        self._gateways.append(lm.gateway)
        return lm

    def read_task(self, program: DS2Instruct | None = None) -> Task:
        """The program's task with its format and language. The model is asked for whichever is not given."""
        program = program or self.program
        assert program.task
        if not (program.task.format and program.task.language):
            self.progress("reading the task", 0, None)
        with self.generating():
            task = program.reader(program.task).task
        if program.task.format is None:
            log.info("Answer format: %s, inferred from the description. --format sets another.", task.format)
        return task

    def generating(self) -> AbstractContextManager[None]:
        """The context for calling stages. DSPy's trace and history are off: they would hold on to every prompt."""
        return dspy.context(lm=self.lm, max_trace_size=0, disable_history=True)

    def collect(self, program: DS2Instruct, rows: int, into: list[Candidate]) -> None:
        """Run `program` with no files. If it falls short it raises `Stopped`, and `into` has what there is."""
        task = self.read_task(program)
        self._stream(program, task, program.source(task), rows, into.append)

    def write(self, program: DS2Instruct, rows: int) -> Run:
        """Run `program` into the folder's files. What exists is written, however the run ends."""
        gateway = self.lm.gateway
        before, paid_before = deepcopy(gateway.used), gateway.paid.calls
        task = self.read_task(program)
        source = program.source(task)
        failure: BaseException | None = None
        with closing(DatasetFiles(self.folder)) as files:
            try:
                self._stream(program, task, source, rows, files.add)
            except (Stopped, UserError, KeyboardInterrupt) as error:
                failure = error
            recipe = self.recipe(program, task)
            summary = {
                "format_version": FORMAT_VERSION,
                **recipe,
                "format_inferred": bool(program.task and program.task.format is None),
                "rows": rows,
                "stopped": failure and (str(failure) or "Interrupted."),
                "counts": files.counts(source.keywords),
                "usage": (gateway.used - before).priced(gateway.price),
                "this_command": self._paid() | {"dataset_calls": gateway.paid.calls - paid_before},
            }
            if failure and self._has_better(recipe, files.kept):
                log.info("%s is left as it was.", self.folder / "dataset.jsonl")
                raise failure
            if files.kept or files.dropped or not isinstance(failure, UserError):
                files.publish(source.keywords, summary)
                if failure and not isinstance(failure, Stopped):
                    log.info("Wrote %s of %s rows to %s", f"{files.kept:,}", f"{rows:,}", self.folder / "dataset.jsonl")
        if failure and not isinstance(failure, Stopped):
            raise failure
        return Run(self.folder)

    def recipe(self, program: DS2Instruct, task: Task) -> dict[str, Any]:
        """The part of run.json that says how the rows were made."""
        corpus = program.grower.corpus
        return {
            "task": task.model_dump(),
            "model": self.lm.model,
            "settings": program.settings.model_dump() | sampling(program.settings, self.lm),
            "prompts": program.prompts,
            "corpus": {"sources": self.options.corpus, "passages": len(corpus)} if corpus else None,
            "exclude": self.options.exclude,
        }

    def _paid(self) -> dict[str, Any]:
        """Since the session began, for the generator and any student."""
        gateways = [one for one in self._gateways if one.paid.calls or one is self.lm.gateway]
        costs: list[Any] = [cost_of(one.price, one.paid.input_tokens, one.paid.output_tokens) for one in gateways]
        return sum((one.paid for one in gateways), Usage()).priced(None) | {
            "cost": None if None in costs else sum(costs),
            "retries": sum(one.retries for one in gateways),
            "seconds": round(time.monotonic() - self._began, 1),
        }

    def _has_better(self, recipe: dict[str, Any], kept: int) -> bool:
        """A run cut short replaces neither any rows with none, nor more rows of its own recipe."""
        before = Run(self.folder).summary
        had = before.get("counts", {}).get("kept", 0)
        return had > kept and (kept == 0 or all(before.get(name) == value for name, value in recipe.items()))

    def _stream(
        self, program: DS2Instruct, task: Task, source: Source, rows: int, emit: Callable[[Candidate], None]
    ) -> None:
        def counted(candidate: Candidate) -> None:
            emit(candidate)
            self._dropped += not candidate.kept

        self._dropped = 0
        self.progress("keywords", 0, None)
        with self.generating():
            run_sync(program.stream(task, source, rows, counted, self.progress))

    def _on_generator_reply(self, gateway: Gateway) -> None:
        self._show()
        cut_off = gateway.used.faults["cut_off"] - gateway.overruns
        if cut_off >= CUT_OFFS_TO_STOP and cut_off > gateway.used.calls / 2:
            raise UserError(f"{cut_off} of {gateway.used.calls} replies were cut off. Raise --max-tokens.")

    def _loading(self, step: str, done: int, total: int | None) -> None:
        """The embedded model loads in the middle of another step, which shows again with the first reply."""
        self._show(step=(step, done, total))

    def _show(self, _: Gateway | None = None, step: tuple[str, int, int | None] | None = None) -> None:
        if self._watch:
            calls = sum(gateway.used.calls for gateway in self._gateways)
            tokens = sum(gateway.used.tokens for gateway in self._gateways)
            try:
                self._watch(Status(*(step or self._step), self._dropped, calls, tokens))
            except (KeyboardInterrupt, SystemExit):  # these would end the event loop's thread, and with it all calls
                raise Stopped("Interrupted.") from None


@contextmanager
def open_folder(folder: Path, options: Options, watch: Watch | None) -> Iterator[Session]:
    """A session with no generator and no program, for work on a run that exists."""
    session = Session(folder, options, watch)
    with session._stack as stack:
        session.store = stack.enter_context(open_store(folder))
        yield session


def brought_lm(lm: dspy.BaseLM | None, options: Options) -> dspy.BaseLM | None:
    """`lm`, or DSPy's ambient one if no model is named at all."""
    if lm and "model" in options.model_fields_set:
        raise UserError("Give either lm or model, not both.")
    return lm or (None if "model" in options.model_fields_set or options.base_url else dspy.settings.lm)


@contextmanager
def open_session(
    task: str | Path | Task | None,
    out: str | Path,
    options: Options,
    *,
    lm: dspy.BaseLM | None = None,
    watch: Watch | None = None,
    module: DS2Instruct | None = None,
    writes: Sequence[str] = (),
) -> Iterator[Session]:
    """Checks all input and calls no model. `module` stands in for a program file, and `writes` is for `claim`."""
    file = ProgramFile.load(options.program) if options.program else ProgramFile()
    saved = module or DS2Instruct(file.task, file.settings, prompts=file.prompts)
    given = saved.task if task is None else load_task(task)
    if given is None:
        raise UserError("There is no task. Give a description in quotes, a task file or a preset.")
    if saved.task and saved.task.description == given.description:
        given = saved.task.changed(**given.model_dump(exclude_none=True))
    lm = brought_lm(lm, options)

    session = Session(Path(out), options, watch)
    given = given.changed(format=options.format or given.format)
    program = saved.changed(task=given, settings=options.over(saved.settings))
    if options.exclude:
        from ds2dspy.evaluate.benchmarks import load_benchmark

        session.excluded = [item.question for source in options.exclude for item in load_benchmark(source, split="all")]
    with session._stack as stack:
        session.store = stack.enter_context(open_store(session.folder))
        claim(session.folder, given, session.store, writes)
        session.lm = session.connect(
            lm or options.model, options.base_url, price=options.price, on_reply=session._on_generator_reply
        )
        session.program = program.changed(
            corpus=open_corpus(options.corpus, session.progress) if options.corpus else saved.grower.corpus,
            exclude=Overlap(session.excluded) if session.excluded else saved.exclude,
        )
        for name, predict in session.program.by_signature().items():
            predict.demos = list(saved.by_signature()[name].demos)
        yield session
