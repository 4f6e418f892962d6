"""What every answer format does: ask, read, compare."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from string import ascii_uppercase

from ds2dspy.answers.statements import LONGEST, SENTENCE_END, lines_of, plain, statements
from ds2dspy.records import FormatName


class Format(ABC):
    name: FormatName
    instruction: str
    blocking = False
    """Whether comparing may wait for another process, so that async code should tally on a thread."""

    def ask(self, question: str, options: Sequence[str] = ()) -> str:
        """The whole user turn of a row."""
        listed = "\n".join(f"{letter}. {option}" for letter, option in zip(ascii_uppercase, options, strict=False))
        return "\n\n".join(part for part in (question.strip(), listed, self.instruction) if part)

    def read(self, response: str, options: Sequence[str] = ()) -> str | None:
        """The final answer, or None if there is none or it is ambiguous."""
        lines = lines_of(response)
        for text, kind in statements(lines):
            found = self.parse(text, options)
            # "The answer is wrong because" and a boxed formula state nothing. "Answer: unknown" is the last word.
            if found or kind == "label" or not text:
                break
        else:
            found = self.infer(lines, options) if lines else set()
        return found.pop() if len(found) == 1 else None

    @abstractmethod
    def parse(self, text: str, options: Sequence[str]) -> set[str]:
        """The answers that a statement gives. More than one make it ambiguous."""

    @abstractmethod
    def infer(self, lines: list[str], options: Sequence[str]) -> set[str]:
        """The answers given by a response that marks none."""

    def same(self, a: str, b: str) -> bool:
        """Whether two answers agree. One without a unit agrees with the same value in any unit."""
        (value_a, unit_a), (value_b, unit_b) = self.split(a), self.split(b)
        return (unit_a == unit_b or not unit_a or not unit_b) and self.same_value(value_a, value_b)

    def split(self, answer: str) -> tuple[str, str]:
        """An answer's normalised value, and its unit or ""."""
        return plain(answer).casefold(), ""

    def same_value(self, a: str, b: str) -> bool:
        return a == b

    def label(self, answer: str) -> str:
        """The answer as a dataset records it."""
        return answer


def last_sentence(lines: list[str]) -> str:
    return SENTENCE_END.split(plain(lines[-1][-LONGEST:]))[-1]
