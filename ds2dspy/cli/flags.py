"""The flags that commands share. `Options` and `StudentOptions` check their values."""

from argparse import Action, ArgumentParser, Namespace
from typing import Any

from ds2dspy.records import FORMAT_NAMES


def add_task(parser: ArgumentParser) -> None:
    parser.add_argument(
        "task",
        nargs="?",
        metavar="TASK",
        help="a description in quotes, a task file (TOML), or a preset: cfa pubmedqa medqa gpqa logiqa gsm8k math",
    )
    parser.add_argument("--rows", type=int, metavar="R", help="rows to keep (100)")
    parser.add_argument("--format", metavar="F", help=f"{', '.join(FORMAT_NAMES)} (inferred from the description)")
    parser.add_argument(
        "--corpus",
        action="append",
        metavar="SRC",
        help="text to retrieve keywords from: a file, a folder, a Hub dataset, pile or wikipedia (their first 200 MB, "
        "or as in wikipedia@50MB); may be repeated",
    )
    parser.add_argument(
        "--exclude", action="append", metavar="BENCHMARK", help="drop questions that overlap it; may be repeated"
    )
    parser.add_argument("--program", metavar="FILE", help="prompts and settings from compile; flags override it")


def add_model(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the model")
    group.add_argument(
        "--model",
        metavar="M",
        help="a name at --base-url, provider/model, or local: and a Hub id or path (local:HuggingFaceTB/SmolLM3-3B)",
    )
    group.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server; its key is in DS2DSPY_API_KEY")
    add_limits(parser)


def add_limits(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("limits")
    group.add_argument("--concurrency", metavar="C", help="requests in flight (as many as the server takes)")
    group.add_argument("--timeout", metavar="SECONDS", help="the longest wait for one reply")
    group.add_argument("--max-calls", metavar="K", help="send at most this many requests")
    group.add_argument("--max-cost", metavar="USD", help="spend at most this much")
    group.add_argument("--price", type=commas, metavar="IN,OUT", help="dollars per million tokens (from a table)")


def add_settings(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the method")
    group.add_argument("--votes", metavar="N", help="samples that vote on a question (5)")
    group.add_argument("--tau", metavar="T", help="the share of N that must agree (0.6)")
    group.add_argument("--depth", metavar="D", help="rounds of keyword expansion (2)")
    group.add_argument("--seed", metavar="S", help="another seed gives another dataset (0)")
    group.add_argument("--temperature", metavar="X", help="of every call (0.7)")
    group.add_argument("--max-tokens", metavar="K", help="the longest reply (1024)")
    group.add_argument("--draw-all", action="store_true", help="draw all N samples even when the vote is settled")
    group.add_argument(
        "--no-balance",
        dest="balance",
        action="store_false",
        help="show all samples the options in one order, and don't steer yes/no/maybe",
    )


def add_generate_options(parser: ArgumentParser) -> None:
    add_task(parser)
    add_model(parser)
    add_settings(parser)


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
    group.add_argument("--student-price", type=commas, metavar="IN,OUT", help="dollars per million tokens")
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


def add_ray(parser: ArgumentParser) -> None:
    parser.add_argument("--ray", metavar="ADDRESS", help="train students on a Ray cluster: local, auto or HOST:PORT")


def commas(text: str) -> list[str]:
    return text.split(",")
