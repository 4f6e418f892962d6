"""program.json and compile.json."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ds2dspy.evaluate.stats import Interval
from ds2dspy.optimize.compile.choice import Choice, Finalist
from ds2dspy.optimize.compile.dev import Dev
from ds2dspy.optimize.compile.gain import CONFIDENCE
from ds2dspy.optimize.compile.space import Point, Space, settings_of
from ds2dspy.optimize.compile.verdict import verdict
from ds2dspy.output.run import Run

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Compiled:
    """What `compile_program` returns."""

    run: Run
    """The final dataset."""
    summary: dict[str, Any]
    """What compile.json holds."""

    @property
    def program(self) -> Path:
        """For `generate(program=...)`."""
        return self.run.folder / "program.json"

    @property
    def verdict(self) -> str:
        return self.summary["verdict"]


def summarize(choice: Choice, space: Space, dev: Dev, margin: float) -> dict[str, Any]:
    winner = choice.winner
    gain = winner.gain if winner and winner.gain else Interval(0.0, 0.0, 0.0)
    return {
        "format_version": FORMAT_VERSION,
        "dev": {name: len(part) for name, part in dev._asdict().items()},
        "paper": _settings(space.paper),
        "chosen": _settings(choice.point),
        "outcome": winner.claim if winner else "unconfirmed" if choice.paper_failed else "kept",
        "verdict": verdict(choice, space, len(dev.confirm), margin),
        "gain": None if choice.paper_failed else gain._asdict(),
        "cost_ratio": None if choice.paper_failed else winner.cost_ratio if winner else 1.0,
        "confidence": CONFIDENCE,
        "margin": margin,
        "finalists": [_finalist(finalist) for finalist in choice.finalists],
    }


def _settings(point: Point) -> dict[str, Any]:
    return point | settings_of(point)


def _finalist(finalist: Finalist) -> dict[str, Any]:
    own = {name: value for name, value in vars(finalist).items() if name != "point"}
    return own | {"settings": _settings(finalist.point), "gain": finalist.gain and finalist.gain._asdict()}
