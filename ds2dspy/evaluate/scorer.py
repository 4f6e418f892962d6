"""The protocol of a scorer: a way to teach a student and then hear its answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ds2dspy.records import Progress, no_progress


@dataclass(frozen=True)
class Example:
    """The user turn and the assistant turn of a row."""

    prompt: str
    response: str


class Scorer(Protocol):
    """Gives raw replies. Reading and grading them is the caller's job, so every scorer is graded alike."""

    def answer(
        self,
        examples: Sequence[Example],
        prompts: Sequence[str],
        *,
        seed: int = 0,
        out: Path | None = None,
        progress: Progress = no_progress,
    ) -> list[str]:
        """The student's greedy reply to each prompt after learning from `examples` (none: the untrained student).

        Anything worth keeping goes in `out`.
        """
