"""The typed records that pass between stages."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, get_args

FormatName = Literal["choice", "yes_no_maybe", "number", "math", "text", "open"]
FORMAT_NAMES: tuple[FormatName, ...] = get_args(FormatName)

Progress = Callable[[str, int, int | None], None]
"""Told a long step's name, how much of it is done, and its total if that is known."""


def no_progress(step: str, done: int, total: int | None) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True, slots=True)
class Item:
    """One benchmark question. A choice's answer is its letter."""

    question: str
    answer: str
    format: FormatName
    options: list[str] = field(default_factory=list)
