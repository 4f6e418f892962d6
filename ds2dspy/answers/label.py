"""One of the user's labels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import orjson

from ds2dspy.answers.applied import Applied
from ds2dspy.answers.base import UNCLEAR
from ds2dspy.answers.statements import Statement, plain, unwrap
from ds2dspy.records import Question
from ds2dspy.specs import folded

_REASON = re.compile(r",? (?:because|since)\b|, (?:as|which)\b| [-–—] | \(|[.:] ")
_NAMED = re.compile(r"\A(?:label|category|class): ", re.I)


class Label(Applied):
    name = "label"
    layout = "one realistic input, as its author would write it, that names no label and fits exactly one of these"
    # Told only to reason, a small model replies to the text as its addressee would.
    instruction = (
        "Say briefly what the text is about, then give one of the labels above on a last line that starts with "
        '"Answer:".'
    )
    advanced_instruction = instruction.replace("Say briefly what the text is about", "Show your full reasoning")
    unfit = "is not one of the task's labels"
    key_labels = "label|category|class"
    in_turn = True
    holds_answer = True

    @cached_property
    def meanings(self) -> dict[str, str]:
        return orjson.loads(self.spec or "{}")

    @cached_property
    def steers(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.meanings)

    @cached_property
    def shown(self) -> str:
        return "\n".join(f"- {label}: {means}" if means else f"- {label}" for label, means in self.meanings.items())

    @cached_property
    def _by_spelling(self) -> dict[str, str]:
        return {folded(plain(label)): label for label in self.meanings}

    def listed(self, text: str) -> str | None:
        """The label as the user spelled it. With no list, any will do."""
        spelling = folded(plain(text))
        return self._by_spelling.get(spelling) if self.spec else spelling or None

    def steered(self, question: Question, steer: str) -> Question:
        """The label that it was written for is its key, whatever the writer says of it."""
        return replace(question, key=steer, fault=None if question.fault == "no_key" else question.fault)

    def doubts(self, response: str, answer: str | None, options: Sequence[str]) -> bool:
        """That an input lacks something may be the very reason for its label, and "N/A" may be one."""
        return answer is None and super().doubts(response, answer, options)

    def parse(self, statement: Statement, options: Sequence[str]) -> str | None:
        if label := self.listed(statement.text):
            return label
        text = _NAMED.sub("", unwrap(statement.text).removeprefix("- "))
        head, *rest = _REASON.split(text, maxsplit=1)
        if rest and (rest[0].startswith("or ") or self.listed(rest[0].rstrip(")."))):
            return UNCLEAR
        return self.listed(text) or self.listed(head)

    def infer(self, lines: list[str], options: Sequence[str]) -> str | None:
        """A line that holds a label and nothing else, unless another does too."""
        found = {self.listed(_NAMED.sub("", plain(line))) for line in lines[-8:]} - {None}
        return found.pop() if len(found) == 1 else None

    def split(self, answer: str) -> tuple[str, str]:
        return folded(plain(answer)), ""
