"""The tables and plots of a study."""

from pathlib import Path
from typing import Any

import orjson

from ds2dspy.errors import UserError
from ds2dspy.output.report.charts import Point
from ds2dspy.output.report.subject import Subject

FORMAT_VERSION = 1


def read(folder: Path) -> dict[str, Any]:
    path = folder / "study.json"
    try:
        study = orjson.loads(path.read_bytes())
        if study["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer ds2dspy. Upgrade to open it.")
        needed = {name: study[name] for name in ("task", "model", "simulated", "sections")}
        return needed | {"stopped": study.get("stopped")}
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{path} is damaged, or not from ds2dspy. Run the study again.") from None


def facts(subject: Subject) -> dict[str, Any]:
    return {"sections": [each | {"points": _points(each["plot"])} for each in read(subject.folder)["sections"]]}


def _points(plot: dict[str, Any] | None) -> list[Point]:
    return [
        Point(point["x"], point["y"], point.get("low"), point.get("high"), point.get("series") or "")
        for point in (plot["points"] if plot else [])
        if point["y"] is not None
    ]
