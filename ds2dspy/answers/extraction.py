"""An object that fits the user's JSON Schema."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from random import Random
from typing import Any

import orjson

from ds2dspy.answers.applied import Applied
from ds2dspy.answers.flaws import objects, refuses
from ds2dspy.answers.replies import strip_reasoning
from ds2dspy.schemas import validator_of

OUTLINES = 1000

_OBJECT = re.compile(r'\{\s*["}]')
_DECODER = json.JSONDecoder()  # unlike orjson, it says where a value ends, and keeps a long integer whole


class Json(Applied):
    name = "json"
    layout = "one realistic text, and as its answer what the text states, as an object that fits this JSON Schema"
    instruction = "Extract what the text states as one JSON object that fits the schema above. Give the object alone."
    advanced_instruction = instruction
    unfit = "is not a JSON object that fits the schema"
    key_labels = "json|object|output"
    holds_answer = True

    @cached_property
    def shown(self) -> str:
        return self.spec

    @cached_property
    def steers(self) -> tuple[str, ...]:  # type: ignore[override]
        """Outlines of an object. A small writer ignores a schema, and favours one value where there is a choice."""
        schema, rng = orjson.loads(self.spec or "{}"), Random(0)
        fields, required = schema.get("properties", {}), schema.get("required", ())

        def outline() -> str:
            names = [name for name in fields if name in required or rng.random() < 0.5] or list(fields)
            return "{" + ", ".join(f"{_written(name)}: {rng.choice(_values(fields[name]))}" for name in names) + "}"

        return tuple(outline() for _ in range(OUTLINES)) if fields else ()

    @cached_property
    def _validator(self) -> Any:
        return validator_of(orjson.loads(self.spec or "{}"))

    def take(
        self, reply: str, options: Sequence[str] = (), prompt: str | None = None
    ) -> tuple[str, str | None, str | None]:
        written = _last_object(reply)
        remarks = reply.replace(written, "")
        if fault := (refuses(remarks) and "refused") or (objects(remarks) and "doubted"):
            return reply, None, fault
        if answer := self._fitting(written):
            return written, answer, None
        return reply, None, "off_schema" if written else "unreadable"

    def read(self, response: str, options: Sequence[str] = ()) -> str | None:
        return self._fitting(_last_object(strip_reasoning(response)))

    def _fitting(self, written: str) -> str | None:
        try:
            orjson.loads(written)  # refuses NaN and half an emoji, which no file of ours could hold
            value = json.loads(written)
            return _written(value) if self._validator.is_valid(value) else None
        except (ValueError, RecursionError):
            return None

    def split(self, answer: str) -> tuple[str, str]:
        try:
            return json.dumps(json.loads(answer, parse_float=_number), sort_keys=True), ""
        except (ValueError, RecursionError):
            return answer, ""

    def as_response(self, answer: str) -> str:
        return answer


def _values(field: Any) -> list[str]:
    """Those that a field's schema lists, or else a gap for the writer to fill."""
    field = field if isinstance(field, dict) else {}
    listed = field.get("enum") or ([True, False] if field.get("type") == "boolean" else [])
    return list(map(_written, listed)) or [f"<{field.get('description') or field.get('type', 'value')}>"]


def _written(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _number(text: str) -> float:
    return int(value) if (value := float(text)).is_integer() else value


def _last_object(text: str) -> str:
    """As it was written. Empty if one is broken, since what lies inside it is not the answer."""
    start = end = 0
    while found := _OBJECT.search(text, end):
        try:
            start, end = found.start(), _DECODER.raw_decode(text, found.start())[1]
        except (ValueError, RecursionError):
            return ""
    return text[start:end]
