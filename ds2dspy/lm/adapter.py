"""Turns a signature into a short plain prompt, and a plain reply into typed fields.

DSPy's own adapters cost more tokens, corrupt LaTeX, hide cut-off replies and pay for a second call after a bad one.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import dspy
from dspy.adapters import Prompt
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Request, Response

from ds2dspy.answers import lettered, strip_reasoning
from ds2dspy.lm.loop import in_thread
from ds2dspy.records import Question
from ds2dspy.screen.lists import read_groups, read_list
from ds2dspy.screen.questions import read_questions

SHARED_INPUTS = ("task", "language", "layout")
"""The same for a whole run, so they go into the system message."""

READERS: dict[object, Callable[[str], Any]] = {
    str: str,
    list[str]: read_list,
    list[list[int]]: read_groups,
    list[Question]: read_questions,
}
FAULTS = {"length": "cut_off", "content_filter": "filtered", "error": "failed"}


@lru_cache(maxsize=256)
def _parts(signature: Any) -> tuple[list[str], str, Any]:
    """A signature's own inputs and its one output. DSPy works these out anew on every access."""
    ((name, field),) = signature.output_fields.items()
    return [name for name in signature.input_fields if name not in SHARED_INPUTS], name, field


def _labelled(names: list[str] | tuple[str, ...], values: dict[str, Any]) -> str:
    lines = []
    for name in names:
        if value := values.get(name):
            text = "; ".join(value) if isinstance(value, list) else value
            lines.append(f"{name.replace('_', ' ').capitalize()}: {text}")
    return "\n".join(lines)


def _user_turn(names: list[str], values: dict[str, Any]) -> Message:
    return Message.user(values["question"] if names == ["question"] else _labelled(names, values))


def _shown(output: Any) -> str:
    """A demonstration's output, as the model should write it."""
    if isinstance(output, Question):
        return "\n".join(["<question>", output.text, *lettered(output.options), "</question>"])
    return "\n".join(map(_shown, output)) if isinstance(output, list) else str(output)


class PlainAdapter(dspy.Adapter):
    """Besides the signature's one output, a prediction gets the `reply` as text and its `fault`, if any."""

    def format(self, signature: type[dspy.Signature], demos: list[dict[str, Any]], inputs: dict[str, Any]) -> Prompt:
        names, output, field = _parts(signature)  # type: ignore[arg-type]
        rule = re.sub(r"^\$\{\w+\}$", "", field.json_schema_extra["desc"])  # DSPy's stand-in for no description
        system = "\n\n".join(filter(None, [signature.instructions, _labelled(SHARED_INPUTS, inputs), rule]))
        messages = []
        for demo in demos:
            messages += [_user_turn(names, demo), Message.assistant(_shown(demo[output]))]
        return Prompt(messages=(*messages, _user_turn(names, inputs)), system=system)

    def parse(self, signature: type[dspy.Signature], completion: str) -> dict[str, Any]:
        _, output, field = _parts(signature)  # type: ignore[arg-type]
        return {output: READERS[field.annotation](completion)}

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: dict, signature: type[dspy.Signature], demos: list, inputs: dict
    ) -> list[dict[str, Any]]:
        request = build_request(lm, self.format(signature, demos, inputs), lm_kwargs)
        return [self._fields(signature, lm(request))]

    async def acall(
        self, lm: dspy.BaseLM, lm_kwargs: dict, signature: type[dspy.Signature], demos: list, inputs: dict
    ) -> list[dict[str, Any]]:
        request = build_request(lm, self.format(signature, demos, inputs), lm_kwargs)
        return [self._fields(signature, await respond(lm, request))]

    def _fields(self, signature: type[dspy.Signature], response: Response) -> dict[str, Any]:
        reply = strip_reasoning(response.text or "").strip()
        fault = FAULTS.get(response.finish_reason) or (None if reply else "empty")
        return self.parse(signature, "" if fault else reply) | {"reply": reply, "fault": fault}


async def respond(lm: dspy.BaseLM, request: Request, **options: Any) -> Response:
    """Call any `dspy.LM`, also one that only has a sync engine."""
    if isinstance(lm.engine, str) or lm.async_engine is not None:
        return await lm.acall(request, **options)
    return await in_thread(partial(lm, **options), request)
