"""A letter that names one option."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from ds2dspy.answers.base import Format
from ds2dspy.answers.statements import plain, unwrap


class Choice(Format):
    name = "choice"
    instruction = 'Reason briefly, then end with the line "Answer: X", where X is the letter of the correct option.'

    def parse(self, text: str, options: Sequence[str]) -> set[str]:
        found = re.match(r"\(?([A-Z])\b", unwrap(text))
        return {found[1]} if found and found[1] in ascii_uppercase[: len(options) or 10] else set()

    def infer(self, lines: list[str], options: Sequence[str]) -> set[str]:
        return self.parse(lines[-1], options) if len(plain(lines[-1])) < 4 else set()
