"""A short phrase, and prose."""

from collections.abc import Sequence

from ds2dspy.answers.base import Format, last_sentence


class Text(Format):
    name = "text"
    instruction = 'Reason briefly, then end with the line "Answer: X", where X is a word or a short phrase.'

    def parse(self, text: str, options: Sequence[str]) -> set[str]:
        return {text.strip(" .")} - {""}

    def infer(self, lines: list[str], options: Sequence[str]) -> set[str]:
        return set()


class Open(Text):
    name = "open"
    instruction = "Answer in clear, concise prose, giving your reasons and your conclusion."

    def infer(self, lines: list[str], options: Sequence[str]) -> set[str]:
        return {last_sentence(lines)}
