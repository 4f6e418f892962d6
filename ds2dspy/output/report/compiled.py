"""The trials of a compile."""

from typing import Any

from ds2dspy.output.report.subject import Subject


def facts(subject: Subject) -> dict[str, Any]:
    return {}
