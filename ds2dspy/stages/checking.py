"""The check: a model reads each question for flaws. The vote can't see those, since samples agree on them too."""

from typing import Any

import dspy

from ds2dspy.answers import format_of, lettered
from ds2dspy.lm.ask import ask, call
from ds2dspy.lm.spec import Role
from ds2dspy.records import Candidate, Question
from ds2dspy.settings import DEFAULT_MODEL, Settings
from ds2dspy.signatures import CheckQuestion, phrases
from ds2dspy.stages.gates import Gate
from ds2dspy.stages.stage import Stage, modules_in
from ds2dspy.task import Task

POOR_CHECKERS = {DEFAULT_MODEL, "local:ibm-granite/granite-3.3-2b-instruct"}
"""Measured: they drop sound questions about as often as flawed ones."""


class Checker(Stage):
    """Gives the question's `flaw`, or None. A reply that gives no verdict finds no flaw."""

    role: Role = "checker"
    phrases = phrases.CHECKING

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.check = dspy.Predict(CheckQuestion)

    async def aforward(self, task: Task, question: Question) -> dspy.Prediction:
        format = format_of(task) if task.format else None
        text = format.with_spec(question.text) if format else question.text
        shown = question.context + "\n".join([text, *lettered(question.options)])
        inputs: dict[str, Any] = {"task": task.description, "question": shown, "answer_key": question.key or ""}
        inputs["wanted"] = self.phrases["wanted.verdict"]
        checked = await ask(self.check, self.settings, ("check", question.text), **inputs)
        # A passage gives the answer away, but not to the student. An input to label or to extract from is meant to.
        may_show = question.context or (format and format.holds_answer)
        is_sound = checked.verdict == "sound" or (checked.verdict == "given_away" and may_show)
        return dspy.Prediction(flaw=None if is_sound else checked.verdict)


def is_checked(program: Any) -> bool:
    """A poor checker is asked only if the user chose it for that, and never about its own questions."""
    lms = [predict.lm or dspy.settings.lm for _, predict in modules_in(program.checker, dspy.Predict)]
    models = {lm and lm.model for lm in [*lms, dspy.settings.lm]}
    is_useless = len(models) == 1 and models <= POOR_CHECKERS and type(program.checker) is Checker
    return program.settings.check and not is_useless


class Check(Gate):
    """Drops what the program's `checker` finds flawed."""

    def start(self, program: Any) -> None:
        self._checker, self._is_on = program.checker, is_checked(program)

    async def apply(self, task: Task, candidate: Candidate) -> Candidate:
        flaw = self._is_on and (await call(self._checker, task, candidate.question)).flaw
        return candidate.dropped(flaw) if flaw else candidate
