"""The scores of students without and with the rows."""

import hashlib
from typing import Any

import orjson

from ds2dspy.output.report.charts import Point
from ds2dspy.output.report.subject import Subject

FILES = "evaluations/*/evaluation.json"


def facts(subject: Subject) -> dict[str, Any]:
    with (subject.folder / "dataset.jsonl").open("rb") as file:
        current = hashlib.file_digest(file, "sha256").hexdigest()
    found = [orjson.loads(path.read_bytes()) for path in sorted(subject.folder.glob(FILES))]
    marked = [each | {"stale": each["dataset_sha256"] != current, "points": _points(each)} for each in found]
    return {"evaluations": sorted(marked, key=lambda each: each["stale"])}


def _points(evaluation: dict[str, Any]) -> list[Point]:
    scores = {"without": evaluation["before"], "with the rows": evaluation["after"]}
    return [Point(name, score["value"], score["low"], score["high"]) for name, score in scores.items()]
