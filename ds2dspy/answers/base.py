"""What every answer format does: ask, read, compare."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice

from ds2dspy.answers.statements import Statement, lines_of, statements
from ds2dspy.records import FormatName

UNCLEAR = ""
"""A statement hedges or names no possible answer. The sample abstains, whatever it said before."""


class Format(ABC):
    name: FormatName
    layout: str
    """What the writer is told a question consists of."""
    instruction: str
    """What the solver is told, at the end of the user turn."""
    computed = False
    """Whether the answer is a value to be worked out."""
    blocking = False
    """Whether comparing may wait for another process, so that async code should tally on a thread."""

    def ask(self, question: str, options: Sequence[str] = ()) -> str:
        """The whole user turn of a row."""
        return f"{question.strip()}\n\n{self.instruction}"

    def read(self, response: str, options: Sequence[str] = ()) -> str | None:
        """The final answer, or None if there is none or it is ambiguous."""
        lines = lines_of(response)
        stated = self._stated(lines, options)
        for statement, answer in stated:
            if answer and statement.force == "passing":
                # Against an answer line or a box, there is no telling a remark from a change of mind.
                marked = next((other for each, other in stated if each.kind != "phrase"), None)
                if marked and self.split(marked)[0] != self.split(answer)[0]:
                    return None
            return answer or None
        return (self.infer(lines, options) or None) if lines else None

    def _stated(self, lines: list[str], options: Sequence[str]) -> Iterator[tuple[Statement, str | None]]:
        """The statements that try to give an answer, the last one first, and the asides after all others."""
        asides = []
        for statement in islice(statements(lines), 50):
            answer = self.parse(statement, options) if statement.text else UNCLEAR
            # "The answer is easy to check" states nothing, but "Answer: unknown" is the last word.
            if answer is None and statement.kind != "label":
                continue
            if statement.force == "aside":
                asides.append((statement, answer))
            else:
                yield statement, answer
        yield from asides

    @abstractmethod
    def parse(self, statement: Statement, options: Sequence[str]) -> str | None:
        """The answer that a statement gives, UNCLEAR, or None if it doesn't try to give one."""

    @abstractmethod
    def infer(self, lines: list[str], options: Sequence[str]) -> str | None:
        """The plain conclusion of a response that marks no answer."""

    def same(self, a: str, b: str) -> bool:
        """Whether two answers agree. One without a unit agrees with the same value in any unit."""
        (value_a, unit_a), (value_b, unit_b) = self.split(a), self.split(b)
        return (unit_a == unit_b or not unit_a or not unit_b) and self.same_value(value_a, value_b)

    @abstractmethod
    def split(self, answer: str) -> tuple[str, str]:
        """An answer's normalised value, and its unit or ""."""

    def same_value(self, a: str, b: str) -> bool:
        return a == b

    def label(self, answer: str) -> str:
        """The answer as a dataset records it."""
        return answer
