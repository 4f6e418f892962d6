"""Drops choice questions whose right option can be told without knowing the subject. It calls no model."""

from typing import Any

from ds2dspy.records import Candidate
from ds2dspy.screen.words import STOCK_WORDS, is_within, words
from ds2dspy.stages.gates import Gate
from ds2dspy.task import Task

STANDS_OUT, BY_CHARACTERS = 1.3, 8
"""How much longer than every other the right option must be for a reader to notice."""
MOST_LONGEST = 0.35
"""The share of rows in which the right option may be the longest. Chance gives a quarter, or a third with three."""


class Cues(Gate):
    def start(self, program: Any) -> None:
        self._rows = self._longest = 0

    def remember(self, line: dict[str, Any]) -> None:
        if "messages" in line and (split := _split(line["options"], line["answer"])):
            self._rows += 1
            self._longest += _is_longest(*split)

    async def apply(self, task: Task, candidate: Candidate) -> Candidate:
        """With the writer's key, the plain cases are known before any vote is paid for."""
        question = candidate.question
        if not (split := _split(question.options, question.key)):
            return candidate
        right, wrong = split
        if self.settings.check and _quotes(question.text, right) and not any(_quotes(question.text, w) for w in wrong):
            return candidate.dropped("given_away")
        rival = max(map(len, wrong))
        stands_out = len(right) > max(STANDS_OUT * rival, rival + BY_CHARACTERS)
        return candidate.dropped("longest_option") if self.settings.balance and stands_out else candidate

    def confirm(self, candidate: Candidate) -> Candidate:
        sample = next((one for one in candidate.samples if one.agrees), None)
        if not (
            candidate.kept and sample and self.settings.balance and (split := _split(sample.options, sample.answer))
        ):
            return candidate
        longest = _is_longest(*split)
        if longest and self._longest + 1 > MOST_LONGEST * (self._rows + 1):
            return candidate.dropped("longest_option")
        self._rows += 1
        self._longest += longest
        return candidate


def _split(options: list[str], letter: str | None) -> tuple[str, list[str]] | None:
    """The right option and the others. A row that a user edited may name none."""
    at = ord(letter) - ord("A") if letter and len(letter) == 1 else -1
    return (options[at], options[:at] + options[at + 1 :]) if len(options) > max(at, 1) and at >= 0 else None


def _is_longest(right: str, wrong: list[str]) -> bool:
    return len(right) > max(map(len, wrong))


def _quotes(question: str, option: str) -> bool:
    """A number or a letter in a question is a given, and no cue."""
    named, asked = ([word for word in words(text) if word not in STOCK_WORDS] for text in (option, question))
    spelled = " ".join(named)
    return len(spelled.encode()) > 4 and not any(map(str.isdigit, spelled)) and is_within(named, asked)
