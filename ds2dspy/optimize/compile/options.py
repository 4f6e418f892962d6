"""What compile takes, from flags and from a recipe."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ds2dspy.checked import read_toml
from ds2dspy.evaluate.students import StudentOptions
from ds2dspy.optimize.compile.gain import MAX_DRAWS
from ds2dspy.settings import DEFAULT_ROWS, MAX_ROWS, Options
from ds2dspy.task import Task

_PATHS = ("dev", "corpus", "exclude", "program")
_NAMES_OR_PATHS = ("task", "model", "student")


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _table_as_task(value: Any) -> Any:
    return Task.parse(value, where="task") if isinstance(value, dict) else value


class CompileOptions(Options, StudentOptions):
    task: Annotated[str | Task | None, BeforeValidator(_table_as_task)] = None
    dev: str | Path | None = None
    dev_size: int = Field(default=1000, ge=3, description="the most dev items to use")
    rows: int = Field(default=DEFAULT_ROWS, ge=1, le=MAX_ROWS)
    trials: int = Field(default=30, ge=1, le=10_000)
    trial_rows: int = Field(default=50, ge=1, le=100_000)
    prompts: Annotated[Literal["gepa", "mipro", "none"], BeforeValidator(_lower)] = "gepa"
    prompt_calls: int = Field(default=600, ge=80, description="generator calls that tuning the prompts may take")
    margin: float = Field(default=0.03, ge=0, le=0.2, description="the accuracy that a cheaper setting may cost")
    draws: int = Field(default=3, ge=2, le=MAX_DRAWS, description="fresh sets of rows that confirm a finalist")
    search: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    ray: str | None = None


def read_options(recipe: str | Path | None, given: Mapping[str, Any], has_lm: bool = False) -> CompileOptions:
    """The recipe's options, under those that were `given`."""
    if recipe is None:
        return CompileOptions.parse(given)
    path = Path(recipe).expanduser()
    written = read_toml(path)
    CompileOptions.parse(written, where=path)
    values = {key.lower().replace("-", "_"): value for key, value in written.items()}
    for key, value in values.items():
        if key in _PATHS or (key in _NAMES_OR_PATHS and not str(value).isalnum()):
            values[key] = _beside(path.resolve().parent, value)
    if has_lm:
        values = {key: value for key, value in values.items() if key not in ("model", "base_url")}
    if isinstance(given.get("training"), dict):
        given = {**given, "training": values.get("training", {}) | given["training"]}
    return CompileOptions.parse(values | dict(given))


def _beside(folder: Path, value: Any) -> Any:
    """A recipe's paths start at its folder. What is not there stays as it is: it may be a name or a description."""
    if isinstance(value, list):
        return [_beside(folder, one) for one in value]
    if not isinstance(value, str):
        return value
    prefix = "local:" if value.startswith("local:") else ""
    path = str(folder / value.removeprefix(prefix))
    return prefix + os.path.normpath(path) if value and os.path.exists(path) else value  # noqa: PTH110 (Path raises on long text)
