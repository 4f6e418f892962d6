"""Turns a signature into a short plain prompt, and a plain reply into typed fields.

DSPy's own adapters cost more tokens, corrupt LaTeX, hide cut-off replies and pay for a second call after a bad one.
"""

import re
from functools import lru_cache, partial
from itertools import takewhile
from typing import Any

import dspy
from dspy.adapters import Prompt
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Request, Response

from ds2dspy.answers import strip_reasoning
from ds2dspy.answers.traces import inline_trace
from ds2dspy.lm.fields import Reader, reader_of, shown
from ds2dspy.lm.loop import in_thread

SHARED_INPUTS = ("task", "language", "layout", "length", "reply_in_this_form")
"""The same for a whole run. Those that a signature starts with go into the system message."""
FAULTS = {"length": "cut_off", "content_filter": "filtered", "error": "failed"}


class _Layout:
    """One output is the whole reply. Several each follow their label."""

    def __init__(self, signature: Any) -> None:
        self.instructions = signature.instructions
        self.shared = list(takewhile(SHARED_INPUTS.__contains__, signature.input_fields))
        self.inputs = list(signature.input_fields)[len(self.shared) :]
        self.types = {name: field.annotation for name, field in signature.output_fields.items()}
        self.needed = [name for name in self.types if name != "reasoning"] or list(self.types)
        self.readers: dict[str, Reader] = {}
        rules = []
        for name, field in signature.output_fields.items():
            self.readers[name], hint = reader_of(field.annotation)
            about = re.sub(r"^\$\{\w+\}$", "", field.json_schema_extra["desc"])  # DSPy's stand-in for no description
            rules.append(" ".join(filter(None, [about, hint and f"Give {hint}."])))
        lines = [f"{_label(name)}: <{rule or 'text'}>" for name, rule in zip(self.types, rules, strict=True)]
        self.rule = rules[0] if len(rules) == 1 else "\n".join(["Reply with these labelled parts, in order:", *lines])
        labels = "|".join(name.replace("_", "[_ ]") for name in self.types)
        self._labels = re.compile(rf"^[#* ]{{0,8}}({labels})\*{{0,2}}:\*{{0,2}}", re.I | re.M)

    def user_turn(self, values: dict[str, Any]) -> Message:
        return _user_turn(str(values["question"]) if self.inputs == ["question"] else _labelled(self.inputs, values))

    def assistant_turn(self, demo: dict[str, Any]) -> Message:
        parts = {name: shown(demo[name], kind) for name, kind in self.types.items() if demo.get(name) is not None}
        return Message.assistant(_labelled(parts, parts) if len(self.types) > 1 else parts[self.needed[0]])

    def can_show(self, demo: dict[str, Any]) -> bool:
        """Optimisers give every predictor the whole program's examples, and the traces of failed calls."""
        has_input = not self.inputs or any(name in demo for name in self.inputs)
        return has_input and all(demo.get(name) not in (None, "", []) for name in self.needed)

    def read(self, reply: str, readers: dict[str, Reader]) -> dict[str, Any]:
        """Raises `ValueError` or `KeyError` if an output is unreadable or missing. Only the reasoning may be."""
        parts = {"reasoning": ""} | (self._labelled_parts(reply) or {self.needed[0]: reply})
        return {name: readers.get(name, read)(parts[name]) for name, read in self.readers.items()}

    def _labelled_parts(self, reply: str) -> dict[str, str]:
        if len(self.types) == 1:
            return {}
        _, *found = self._labels.split(reply)
        names = {_label(name): name for name in self.types}
        return {names[_label(label)]: text.strip() for label, text in zip(found[::2], found[1::2], strict=True)}


_layout_of = lru_cache(maxsize=256)(_Layout)  # DSPy works a signature's fields out anew on every access
_user_turn = lru_cache(maxsize=16)(Message.user)  # the samples of a vote share one, and DSPy checks each that is made


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _labelled(names: Any, values: dict[str, Any]) -> str:
    lines = []
    for name in names:
        if (value := values.get(name)) not in (None, "", []):
            lines.append(f"{_label(name)}: {'; '.join(map(str, value)) if isinstance(value, list) else value}")
    return "\n".join(lines)


class PlainAdapter(dspy.Adapter):
    """Besides its outputs, a prediction gets the `reply` as text, its `fault`, and the model's `trace` if it thought.

    A fault makes the outputs None.
    """

    def format(self, signature: Any, demos: list[dict[str, Any]], inputs: dict[str, Any]) -> Prompt:
        layout = _layout_of(signature)
        system = "\n\n".join(filter(None, [layout.instructions, _labelled(layout.shared, inputs), layout.rule]))
        messages = []
        for demo in filter(layout.can_show, demos):
            messages += [layout.user_turn(demo), layout.assistant_turn(demo)]
        return Prompt(messages=(*messages, layout.user_turn(inputs)), system=system)

    def parse(self, signature: Any, completion: str) -> dict[str, Any]:
        return _layout_of(signature).read(completion, {})

    def __call__(self, lm: dspy.BaseLM, lm_kwargs: dict, signature: Any, demos: list, inputs: dict) -> list[dict]:
        readers = lm_kwargs.pop("readers", {})
        request = build_request(lm, self.format(signature, demos, inputs), lm_kwargs)
        return [_fields(signature, lm(request), readers)]

    async def acall(self, lm: dspy.BaseLM, lm_kwargs: dict, signature: Any, demos: list, inputs: dict) -> list[dict]:
        readers = lm_kwargs.pop("readers", {})
        request = build_request(lm, self.format(signature, demos, inputs), lm_kwargs)
        return [_fields(signature, await respond(lm, request), readers)]


def _fields(signature: Any, response: Response, readers: dict[str, Reader]) -> dict[str, Any]:
    layout, reply = _layout_of(signature), strip_reasoning(response.text or "")
    fault = FAULTS.get(response.finish_reason) or (None if reply else "empty")
    try:
        outputs = dict.fromkeys(layout.types) if fault else layout.read(reply, readers)
    except (ValueError, KeyError):
        outputs, fault = dict.fromkeys(layout.types), "unreadable"
    trace = _trace(response) if reply != response.message.text else ""
    return {"reply": reply, "fault": fault} | ({"trace": trace} if trace else {}) | outputs


def _trace(response: Response) -> str:
    apart = "".join(part.text for part in response.message.parts if part.type == "thinking")
    return apart.strip() or inline_trace(response.text or "")


async def respond(lm: dspy.BaseLM, request: Request, **options: Any) -> Response:
    """Call any `dspy.LM`, also one that only has a sync engine."""
    if isinstance(lm.engine, str) or lm.async_engine is not None:
        return await lm.acall(request, **options)
    return await in_thread(partial(lm, **options), request)
