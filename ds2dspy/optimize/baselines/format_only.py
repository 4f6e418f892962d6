"""The control: rows in the task's answer format, on trivia. What a student gains from them is the format alone."""

from collections.abc import Coroutine
from typing import Any, ClassVar

import dspy

from ds2dspy.optimize.baselines.base import AS_QUESTIONS, Baseline, Calls, Written
from ds2dspy.optimize.baselines.instruct_mix import ListTopics
from ds2dspy.records import Question
from ds2dspy.seeds import sample_of
from ds2dspy.stages.stream import Source
from ds2dspy.task import Task

TRIVIA = "Quiz questions on history, geography, music, film and sport, answered from memory with no calculation."
CALLS_PER_LIST = 30
_A_NUMBER = "one short question whose answer is a single number, such as a year or a count"


class WriteOnTopic(dspy.Signature):
    """You write questions for the task below, on the given topic. Each has one right answer, which you don't give."""

    task: str = dspy.InputField()
    language: str = dspy.InputField()
    layout: str = dspy.InputField()
    topic: str = dspy.InputField()
    wanted: str = dspy.InputField()
    questions: list[Question] = dspy.OutputField(desc=AS_QUESTIONS)


class FormatOnly(Baseline):
    """Takes only the format and the language from its task."""

    steps: ClassVar = {"topics": ListTopics, "write": WriteOnTopic}

    def source(self, task: Task) -> Source:
        return _Trivia(self, task.changed(description=TRIVIA))

    async def stream(self, task: Task, *args: Any, **kwargs: Any) -> None:
        await super().stream(task.changed(description=TRIVIA), *args, **kwargs)


class _Trivia(Calls):
    # The usual layouts ask for a problem, which would teach arithmetic.
    layouts: ClassVar = Calls.layouts | {"number": _A_NUMBER, "math": _A_NUMBER}

    def __init__(self, program: Baseline, task: Task) -> None:
        super().__init__(program, task)
        self._known: list[str] = []
        self._topics: list[str] = []

    async def plan(self, number: int) -> Coroutine[Any, Any, Written]:
        if number % CALLS_PER_LIST == 0:
            count = self.settings.sample_size
            known = sample_of(self._known, count, self.settings.seed, number)
            new = await self.names(
                self.program.topics, number, count, "topics", essential=not known, known_topics=known
            )
            self._known += new
            self._topics = new or self._topics
        topic = self._topics[number % len(self._topics)]
        return self.write(number, (topic,), topic=topic)
