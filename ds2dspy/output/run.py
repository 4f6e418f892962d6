"""A run folder, for reading."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from ds2dspy.errors import UserError
from ds2dspy.task import Task

if TYPE_CHECKING:
    import datasets
    import pandas

FORMAT_VERSION = 1


def _is_row(value: Any) -> bool:
    """People edit dataset.jsonl."""
    match value:
        case {"id": str(), "question": str(), "options": list(), "answer": str(), "messages": [*_, asked, replied]}:
            turns = [(asked, "user"), (replied, "assistant")]
            return all(type(t) is dict and t.get("role") == role and type(t.get("content")) is str for t, role in turns)
    return False


def method_of(summary: dict[str, Any]) -> dict[str, Any]:
    """The parts of a run's summary that a compile's verdict is about. It holds for any seed."""
    settings = {name: value for name, value in summary["settings"].items() if name != "seed"}
    passages = summary["corpus"] and summary["corpus"]["passages"]
    return {"model": summary["model"], "prompts": summary["prompts"], "corpus": passages, **settings}


class Run:
    """What `generate` returns. `Run(folder)` opens an earlier one."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        path = self.folder / "run.json"
        try:
            self.summary: dict[str, Any] = orjson.loads(path.read_bytes())
            if self.summary["format_version"] > FORMAT_VERSION:
                raise UserError(f"{path} was written by a newer ds2dspy. Upgrade to open it.")
            self.task = Task.parse(self.summary["task"], where=path)
        except OSError:
            raise UserError(f"{self.folder} holds no run. Give the folder that was passed as --out.") from None
        except (ValueError, LookupError, TypeError):
            raise UserError(f"{path} is damaged, or not from ds2dspy. Move it away, or use another folder.") from None

    def lines(self, name: str) -> Iterator[dict[str, Any]]:
        """Streams `dataset`, `dropped`, `keywords` or `samples`."""
        path = self.folder / f"{name}.jsonl"
        if not path.exists() and (self.folder / "study.json").exists():
            raise UserError(f"{self.folder} is a study. Each arm's rows are a dataset.jsonl in {self.folder / 'arms'}")
        if not path.exists():
            raise UserError(f"{self.folder} has no {path.name} yet. Run `ds2dspy generate` with it as --out.")
        # Bytes that aren't UTF-8 become surrogates, which orjson refuses, so that their line is named.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    value = orjson.loads(line)
                except orjson.JSONDecodeError:
                    raise UserError(
                        f"{path}, line {number}, is not JSON in UTF-8. Mend it, or generate again."
                    ) from None
                if name == "dataset" and not _is_row(value):
                    raise UserError(
                        f"{path}, line {number}, is no row. A row has an id, a question, options, an answer, and "
                        "messages that end in a user's and an assistant's text. Mend it, or generate again."
                    )
                yield value

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return list(self.lines("dataset"))

    @property
    def stopped(self) -> str | None:
        """Why there are fewer rows than were asked for, or None."""
        return self.summary.get("stopped")

    def to_dataset(self) -> "datasets.Dataset":
        import datasets

        return datasets.Dataset.from_list(self.rows)

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.rows)

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {self.summary.get('counts', {}).get('kept', 0)} rows>"
