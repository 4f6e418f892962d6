"""A mathematical expression."""

from collections.abc import Sequence

from ds2dspy.answers.base import Format
from ds2dspy.answers.statements import unwrap


class Math(Format):
    name = "math"
    instruction = r"Reason briefly step by step, then end with the final answer in \boxed{}."
    blocking = True

    def parse(self, text: str, options: Sequence[str]) -> set[str]:
        return {unwrap(text)} - {""}

    def infer(self, lines: list[str], options: Sequence[str]) -> set[str]:
        return set()
