"""Measure what a dataset teaches a student."""

from argparse import Action, ArgumentParser, Namespace
from typing import Any


class _Training(Action):
    """Gathers the training flags in one table."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, flag: str | None = None) -> None:
        vars(namespace).setdefault("training", {})[self.dest] = value


def add_student(parser: ArgumentParser) -> None:
    """The flags of `StudentOptions`."""
    group = parser.add_argument_group("the student")
    group.add_argument("--scorer", metavar="NAME", help="fewshot shows it rows, finetune trains it on them (fewshot)")
    group.add_argument(
        "--student",
        metavar="M",
        help="named like a generator; for finetune, a Hub id or a folder (an embedded SmolLM2-360M)",
    )
    group.add_argument("--student-base-url", metavar="URL", help="its server; the key is in DS2DSPY_STUDENT_API_KEY")
    group.add_argument(
        "--student-price", type=lambda text: text.split(","), metavar="IN,OUT", help="dollars per million tokens"
    )
    group.add_argument("--student-max-tokens", metavar="K", help="its longest reply (512)")
    group.add_argument("--columns", metavar="MAP", help="a benchmark file's columns, as question=Prompt,answer=Key")
    group.add_argument("--shots", metavar="K", help="fewshot: rows shown before each item (4)")
    for flag, metavar, text in [
        ("--epochs", "E", "passes over the rows"),
        ("--learning-rate", "LR", "the peak learning rate"),
        ("--batch-size", "B", "rows in one step"),
        ("--device", "NAME", "cuda, mps or cpu"),
    ]:
        group.add_argument(flag, action=_Training, metavar=metavar, help=f"finetune: {text} (chosen to suit)")
