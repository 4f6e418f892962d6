"""One seeded question to the model, as every stage asks it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dspy

from ds2dspy.errors import UserError
from ds2dspy.lm.adapter import PlainAdapter
from ds2dspy.lm.connect import StoredLM
from ds2dspy.seeds import seed_of
from ds2dspy.settings import Settings

ATTEMPTS = 3
ADAPTER = PlainAdapter()


def plainly() -> AbstractContextManager[None]:
    """Sets our adapter. A new DSPy context copies every setting, so a caller of many stages enters this once."""
    return nullcontext() if dspy.settings.adapter is ADAPTER else dspy.context(adapter=ADAPTER)


def sampling(settings: Settings, lm: dspy.BaseLM) -> dict[str, Any]:
    """What was set on the user's `dspy.LM` holds, unless the settings name a value too."""
    own = {
        "temperature": lm.kwargs.get("temperature"),
        "max_tokens": lm.kwargs.get("max_tokens") or lm.kwargs.get("max_completion_tokens"),
    }
    given = settings.model_fields_set
    return {name: getattr(settings, name) if value is None or name in given else value for name, value in own.items()}


async def ask(
    predict: dspy.Predict,
    settings: Settings,
    item: object,
    *,
    enough: Callable[[str], bool] | None = None,
    **inputs: Any,
) -> dspy.Prediction:
    """`item` names this draw, and seeds it. If the prediction has a `fault`, no attempt gave a whole reply.

    A cut-off reply that is `enough` as it stands is not drawn again.
    """
    lm = predict.lm or dspy.settings.lm
    if lm is None:
        raise UserError("No model is set. Call the module inside `with dspy.context(lm=dspy.LM(...)):`.")
    with plainly():
        for attempt in range(ATTEMPTS):
            config = sampling(settings, lm) | {"seed": seed_of(settings.seed, item, attempt)}
            try:
                prediction = await predict.acall(**inputs, config=config)
            except dspy.ContextWindowExceededError:
                return dspy.Prediction(reply="", fault="prompt_too_long")
            overran = prediction.fault == "cut_off" and enough and enough(prediction.reply)
            if overran and isinstance(lm, StoredLM):
                lm.gateway.overruns += 1
            if prediction.fault is None or overran:
                break
    return prediction
