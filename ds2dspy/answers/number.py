"""One number."""

import re
from collections.abc import Sequence
from decimal import Decimal

from ds2dspy.answers.base import Format, last_sentence


class Number(Format):
    name = "number"
    instruction = 'Reason briefly step by step, then end with the line "Answer: N", where N is the number alone.'

    def parse(self, text: str, options: Sequence[str]) -> set[str]:
        return {f"{Decimal(n.replace(',', '')).normalize():f}" for n in re.findall(r"-?\d[\d,]*(?:\.\d+)?", text)}

    def infer(self, lines: list[str], options: Sequence[str]) -> set[str]:
        return self.parse(last_sentence(lines), options)

    def split(self, answer: str) -> tuple[str, str]:
        return min(self.parse(answer, ()), default=answer), ""
