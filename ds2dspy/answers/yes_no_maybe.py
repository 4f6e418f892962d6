"""Yes, no or maybe."""

import re
from collections.abc import Sequence

from ds2dspy.answers.base import Format
from ds2dspy.answers.statements import plain, unwrap


class YesNoMaybe(Format):
    name = "yes_no_maybe"
    instruction = 'Reason briefly, then end with the line "Answer: yes", "Answer: no" or "Answer: maybe".'

    def parse(self, text: str, options: Sequence[str]) -> set[str]:
        return set(re.findall(r"^\W*(yes|no|maybe)\b", unwrap(text).lower()))

    def infer(self, lines: list[str], options: Sequence[str]) -> set[str]:
        return self.parse(plain(lines[-1]), options)
