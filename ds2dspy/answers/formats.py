"""The answer formats by name."""

from ds2dspy.answers.base import Format
from ds2dspy.answers.choice import Choice
from ds2dspy.answers.latex import Math
from ds2dspy.answers.number import Number
from ds2dspy.answers.text import Open, Text
from ds2dspy.answers.yes_no_maybe import YesNoMaybe
from ds2dspy.errors import UserError

FORMATS: dict[str, Format] = {each.name: each for each in (Choice(), YesNoMaybe(), Number(), Math(), Text(), Open())}


def get_format(name: str) -> Format:
    if name not in FORMATS:
        raise UserError(f"There is no answer format {name!r}. Use one of: {', '.join(FORMATS)}.")
    return FORMATS[name]
