"""What the stages have in common."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import dspy

from ds2dspy.errors import UserError
from ds2dspy.language import Language, spelled_out
from ds2dspy.lm.loop import run_sync
from ds2dspy.lm.spec import Role
from ds2dspy.settings import Settings
from ds2dspy.task import Task


class Stage(dspy.Module):
    """Written once, as `aforward`. DSPy's optimisers need the sync `forward`."""

    role: Role = "writer"
    """Whose model answers for it in a run, unless `set_lm` gave it another."""
    phrases: Mapping[str, str] = {}
    """Whatever it tells a model besides its signatures' prompts, by name. They count among the program's prompts."""

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__()
        self.settings = settings or Settings()

    def forward(self, *args: Any, **kwargs: Any) -> dspy.Prediction:
        return run_sync(self.aforward(*args, **kwargs))


def modules_in(value: Any, kind: type, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each module of that kind with its path, the outer ones first.

    DSPy's `named_predictors` skips a stage that was compiled, and `named_sub_modules` walks the whole history.
    """
    if isinstance(value, kind):
        yield path, value
    if isinstance(value, dspy.Module):
        for name, part in _parts(value).items():
            yield from modules_in(part, kind, f"{path}.{name}" if path else name)
    elif isinstance(value, list | tuple | dict):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from modules_in(part, kind, f"{path}[{key!r}]")


def copied(value: Any) -> Any:
    """Copies modules and their containers. Unlike `deepcopy`, it shares the rest: models, indexes, locks."""
    if isinstance(value, dspy.Module):
        twin = copy(value)
        vars(twin).update(copied(_parts(value)))
        return twin
    if type(value) in (list, tuple):
        return type(value)(map(copied, value))
    return {key: copied(part) for key, part in value.items()} if type(value) is dict else value


def _parts(module: dspy.Module) -> dict[str, Any]:
    return {name: part for name, part in vars(module).items() if name != "history"}


def task_inputs(task: Task) -> dict[str, Any]:
    """The inputs that tell a signature of the task."""
    return {"task": task.description, "language": spelled_out(task.language or "that of the task")}


def may_demonstrate(predict: dspy.Module, language: Language) -> bool:
    """Our English demonstrations would pull a writer from another language, or from the user's own."""
    has_own = any(one.demos for _, one in modules_in(predict, dspy.Predict))
    return not has_own and bool(language.locale and language.locale.language == "en")


def unusable(what: str, prediction: dspy.Prediction, remedy: str) -> UserError:
    if prediction.fault == "cut_off":
        remedy = "Its replies were cut off: raise --max-tokens."
    elif prediction.fault == "prompt_too_long":
        remedy = "The prompt is too long for it: shorten the description or lower --max-tokens."
    return UserError(f"The model gave no usable {what}. {remedy}\nIts reply: {prediction.reply[:500]!r}")
