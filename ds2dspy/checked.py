"""Checks what users type or save, and says what to change."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import pydantic

from ds2dspy.errors import UserError

MAX_FILE_BYTES = 1_000_000
# What a double-quoted string makes of \boxed, \frac, \theta or \right. A tab or a line break alone is fine.
_LOST_BACKSLASH = re.compile(
    r"[\a\x08\f\v][A-Za-z]*"
    r"|(?:\t(?:heta|imes|ext(?:bf|it|rm|tt)?|frac|ilde|riangle|au|anh?(?! [a-z]{2})|op?)"
    r"|\r(?:ight[a-z]*|ho|angle)|\n(?:eq|abla))"
    r"(?![a-z])"
)
_LETTERS = str.maketrans("\a\b\f\v\t\r\n", "abfvtrn")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    names = list(known)
    close = get_close_matches(name.lower(), [known.lower() for known in names], n=1)
    if close:
        return f"Did you mean '{next(known for known in names if known.lower() == close[0])}'?"
    return f"Choose from: {', '.join(names)}."


def plain_key(name: str) -> str:
    """People write `Trial-Rows` for `trial_rows`."""
    return name.lower().replace("-", "_")


def _refuse_lost_backslashes(values: object, where: object) -> None:
    left = [("", values)]
    while left:
        name, value = left.pop()
        if isinstance(value, Mapping):
            left += value.items()
        elif isinstance(value, list | tuple):
            left += [(name, one) for one in value]
        elif isinstance(value, str) and (found := _LOST_BACKSLASH.search(value)):
            meant = "\\" + found[0].translate(_LETTERS)
            place = f"{where}: {name}" if where else name
            raise UserError(
                f"{place} has a control character where {meant} seems to be meant. "
                f"Double the backslash (\\{meant}), or use single quotes in TOML, or r'...' in Python."
            )


class Checked(pydantic.BaseModel):
    """A frozen record whose `parse` raises one clear `UserError`."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        values = {plain_key(str(key)): value for key, value in values.items()}
        for key in values.keys() - cls.model_fields.keys():
            raise ValueError(f"unknown key '{key}'. {did_you_mean(key, cls.model_fields)}")
        return values

    @classmethod
    def parse(cls, values: object, where: object = None) -> Self:
        _refuse_lost_backslashes(values, where)
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            message = fault["msg"].removeprefix("Value error, ")
            if fault["type"] not in ("value_error", "missing"):
                message += f", not {fault['input']!r:.80}."
            parts = [where, ".".join(map(str, fault["loc"])), message]
            raise UserError(": ".join(str(part) for part in parts if part)) from None

    def changed(self, **changes: Any) -> Self:
        return self.parse(self.given() | changes)

    def given(self) -> dict[str, Any]:
        """The values that were set, as opposed to defaults."""
        return {name: getattr(self, name) for name in type(self).model_fields if name in self.model_fields_set}


def read_text(path: Path) -> str:
    """A small file that a person wrote: a task, a recipe, a program."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is over {MAX_FILE_BYTES:,} bytes, so it is hardly the file you meant.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Write lines like key = 'text'; single quotes keep backslashes."
        ) from None
