"""program.json and the prompt sets in signatures/: readable, versioned, and free of pickles, keys and URLs."""

from pathlib import Path
from typing import Annotated, Any, Self

import orjson
from pydantic import Field, StringConstraints

from ds2dspy.checked import Checked, read_text
from ds2dspy.errors import UserError
from ds2dspy.files import write_json
from ds2dspy.settings import Settings
from ds2dspy.task import Task

FORMAT_VERSION = 1


class ProgramFile(Checked):
    """Whatever it leaves out keeps its default."""

    format_version: int = FORMAT_VERSION
    task: Task | None = None
    settings: Settings = Settings()
    prompts: dict[str, Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]] = Field(
        default_factory=dict
    )
    scores: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            values = orjson.loads(read_text(Path(path)))
        except orjson.JSONDecodeError as error:
            raise UserError(f"{path} is not valid JSON: {error}. Mend it there.") from None
        if isinstance(values, dict) and values.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise UserError(f"{path} has format version {values['format_version']}. Upgrade ds2dspy to open it.")
        return cls.parse(values, where=path)

    def save(self, path: str | Path) -> None:
        write_json(Path(path), self.model_dump())
