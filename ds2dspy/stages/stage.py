"""What the stages have in common."""

from typing import Any

import dspy

from ds2dspy.errors import UserError
from ds2dspy.lm.loop import run_sync
from ds2dspy.settings import Settings
from ds2dspy.task import Task


class Stage(dspy.Module):
    """Written once, as `aforward`. DSPy's optimisers need the sync `forward`."""

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__()
        self.settings = settings or Settings()

    def forward(self, *args: Any, **kwargs: Any) -> dspy.Prediction:
        return run_sync(self.aforward(*args, **kwargs))


def about(task: Task) -> dict[str, Any]:
    """The inputs that tell a signature of the task."""
    return {"task": task.description, "language": task.language or "that of the task"}


def unusable(what: str, prediction: dspy.Prediction, remedy: str) -> UserError:
    if prediction.fault == "cut_off":
        remedy = "Its replies were cut off: raise --max-tokens."
    elif prediction.fault == "prompt_too_long":
        remedy = "The prompt is too long for it: shorten the description or lower --max-tokens."
    return UserError(f"The model gave no usable {what}. {remedy}\nIts reply: {prediction.reply[:500]!r}")
