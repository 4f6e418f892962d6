"""Benchmarks as typed items."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from ds2dspy.errors import UserError
from ds2dspy.records import Item


def load_benchmark(
    source: str | Path,
    *,
    split: Literal["dev", "test", "all"] | None = None,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> list[Item]:
    """The items of a JSONL file of questions with numbers as answers."""
    if not Path(source).is_file():
        raise UserError(f"There is no file {source}.")
    rows = [json.loads(line) for line in Path(source).read_text("utf-8-sig").split("\n") if line.strip()]
    return [
        Item(
            row.get("question") or row["input"],
            str(row.get("answer", row.get("target"))).split("####")[-1].strip().replace(",", "").removesuffix(".0"),
            "number",
        )
        for row in rows
    ]
