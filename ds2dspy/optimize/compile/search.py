"""The search over settings. This process builds each trial's rows and owns the study, and workers score them."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import optuna
from optuna.distributions import IntDistribution
from optuna.trial import FrozenTrial

from ds2dspy.evaluate.stats import accuracy
from ds2dspy.optimize.compile.journal import Journal
from ds2dspy.optimize.compile.lab import Lab, TrialFailed
from ds2dspy.optimize.compile.space import Point, Space, in_words, settings_of
from ds2dspy.program import DS2Instruct
from ds2dspy.records import Item
from ds2dspy.seeds import seed_of

log = logging.getLogger(__name__)


def search(lab: Lab, program: DS2Instruct, items: Sequence[Item], journal: Journal, trials: int) -> None:
    """Bring the study up to `trials` trials. They are recorded in the order in which they began."""
    total = min(trials, len(journal.space.places))
    flying: deque[tuple[Point, Callable[[], None]]] = deque()
    while flying or len(journal.trials) < total:
        if len(flying) == lab.workers.capacity or len(journal.trials) + len(flying) == total:
            flying.popleft()[1]()
            continue
        point = propose(journal.space, journal.trials, [point for point, _ in flying], program.settings.seed)
        flying.append((point, _begin(lab, program, point, items, partial(_record, journal, total, point))))


def propose(space: Space, ended: Sequence[FrozenTrial], flying: Sequence[Point], seed: int) -> Point:
    """A point that was never run. It depends on the arguments alone, so a resumed search goes as an unbroken one."""
    taken = {space.place(point) for point in [*(trial.params for trial in ended), *flying]}
    for point in _probes(space.paper):
        if (place := space.place(point)) and place not in taken:
            return point
    # TPE repeats itself on a grid, so take the free point that is nearest to its wish.
    axes = {str(number): IntDistribution(0, len(axis) - 1) for number, axis in enumerate(space.axes)}
    sampler = optuna.samplers.TPESampler(seed=seed_of(seed, len(taken)), n_startup_trials=4)
    scratch = optuna.create_study(direction="maximize", sampler=sampler)
    for trial in ended:
        params = dict(zip(axes, space.place(trial.params) or (), strict=True))
        scratch.add_trial(optuna.create_trial(params=params, distributions=dict(axes), value=trial.value or 0.0))
    wish = scratch.ask(dict(axes)).params

    def distance(place: tuple[int, ...]) -> float:
        return sum(abs(at - wish[name]) / (axis.high + 1) for at, (name, axis) in zip(place, axes.items(), strict=True))

    return space.point(min((place for place in space.places if place not in taken), key=distance))


def _probes(paper: Point) -> list[Point]:
    """The paper's setting, then one change at a time. TPE sees only scores, and would not look for the cheap ones."""
    two_of_three, strict, no_vote = ({"votes": n, "votes_needed": k} for n, k in [(3, 2), (4, 4), (1, 1)])
    deeper, shallower = ({"depth": paper["depth"] + step} for step in (1, -1))
    return [paper | change for change in [{}, two_of_three, deeper, strict, no_vote, shallower]]


def _begin(
    lab: Lab,
    program: DS2Instruct,
    point: Point,
    items: Sequence[Item],
    record: Callable[[float | None, dict[str, Any]], None],
) -> Callable[[], None]:
    """Build the rows and hand them to a worker. The result waits for the score, and records it."""
    gateway = lab.session.lm.gateway
    calls, tokens = gateway.used.calls, gateway.used.tokens
    rows, error = None, ""
    try:
        rows = lab.build(program.changed(**settings_of(point)))
    except TrialFailed as failure:
        error = str(failure)
    facts: dict[str, Any] = {"calls_alone": gateway.used.calls - calls, "tokens_alone": gateway.used.tokens - tokens}
    if rows is None:
        return partial(record, None, facts | {"error": error})
    facts |= {"kept": len(rows.examples), "candidates": rows.candidates, "calls_per_row": rows.calls_per_row}
    wait = lab.submit(rows.examples, items, program.settings.seed)

    def end() -> None:
        try:
            right, worker = wait()
        except TrialFailed as failure:
            return record(None, facts | {"error": str(failure)})
        score, low, high = accuracy(right)
        return record(score, facts | {"score_low": low, "score_high": high, "worker": worker})

    return end


def _record(journal: Journal, total: int, point: Point, score: float | None, facts: dict[str, Any]) -> None:
    journal.add(point, score, facts)
    outcome = f"failed. {facts['error']}" if score is None else f"{score:.1%}, {facts['calls_per_row']:.1f} calls a row"
    log.info("Trial %d of %d (%s): %s", len(journal.trials), total, in_words(point), outcome)
