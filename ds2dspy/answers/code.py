"""A Python function. Its question holds a signature and example calls."""

import ast
import re
from itertools import islice
from textwrap import dedent
from typing import Any

from xxhash import xxh3_128_hexdigest

from ds2dspy.answers.running import EMPTY, FAILED, Outcome, Running, rounded
from ds2dspy.answers.sandbox import outputs_of
from ds2dspy.records import Question

MAX_CALLS = 20

_DEF = re.compile(r"\bdef (\w+) ?\(")


class Code(Running):
    name = "code"
    fence = "python"
    key_labels = "solution|function|code"
    layout = (
        "what one Python function must return, its signature, and three calls on literal values, one an edge case; "
        "as its answer, the function"
    )
    instruction = "Write the function in Python. Give one code block, with no docstring and no explanation."
    advanced_instruction = instruction
    unfit = "is no function that runs on example calls in its question"

    def require(self) -> None:
        outputs_of("", [])

    def is_malformed(self, question: Question) -> bool:
        """On one input, two functions agree too easily."""
        return super().is_malformed(question) or len(calls_in(question.text)) < 2

    def is_answer(self, code: str) -> bool:
        name = _name_in(self.question) or r"\w+"
        return bool(re.search(rf"^[ \t]*def {name} ?\(", code, re.M))

    def run(self, answer: str) -> Outcome:
        calls = calls_in(self.question)
        if not calls or (outputs := outputs_of(dedent(answer), calls)) is None:
            return FAILED
        try:
            plain = _plain(outputs)
        except RecursionError:
            return FAILED
        return EMPTY if all(one is None for one in outputs) else Outcome(xxh3_128_hexdigest(plain.encode()))


def _name_in(question: str) -> str | None:
    """A helper may stand before the function that is asked for."""
    return next(reversed(_DEF.findall(question)), None)


def calls_in(question: str) -> list[str]:
    """The different calls of its function on literal values. They are parsed here, and never run."""
    calls: list[str] = []
    name = _name_in(question)
    for start in islice(re.finditer(rf"(?<!def )\b{name}\(", question), MAX_CALLS if name else 0):
        text = question[start.start() :][:2000]
        parsed = (_literal_call(text[: end.end()]) for end in islice(re.finditer(r"\)", text), 50))
        calls += islice(filter(None, parsed), 1)
    return list(dict.fromkeys(calls))


def _literal_call(text: str) -> str | None:
    try:
        match call := ast.parse(text, mode="eval").body:
            case ast.Call(func=ast.Name(), args=args, keywords=keywords) if args or keywords:
                for argument in (*args, *(keyword.value for keyword in keywords)):
                    ast.literal_eval(argument)
                return ast.unparse(call)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    return None


def _plain(value: Any) -> str:
    """The same for values that Python finds equal, but that True is not 1."""
    if isinstance(value, dict):
        return f"{{:{','.join(sorted([_plain(pair) for pair in value.items()]))}}}"
    if isinstance(value, set | frozenset):
        return f"{{{','.join(sorted([_plain(one) for one in value]))}}}"
    if isinstance(value, list | tuple):
        return f"{'[' if isinstance(value, list) else '('}{','.join([_plain(one) for one in value])})"
    value = rounded(value) if isinstance(value, float) else value
    return hex(value) if type(value) is int else ascii(value)
