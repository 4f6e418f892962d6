"""How the keywords grew from the seeds."""

from collections import Counter
from typing import Any

from ds2dspy.output.report.subject import Subject

ORIGINS = ("seed", "prerequisite", "advanced", "retrieved")


def facts(subject: Subject) -> dict[str, Any]:
    counts: Counter[tuple[int, str]] = Counter()
    sources: Counter[str] = Counter()
    steps: dict[tuple[int, int], dict[str, Any]] = {}  # the first call of each round and origin
    used = 0
    for line in subject.lines("keywords"):
        counts[line["round"], line["origin"]] += 1
        sources.update(line["sources"])
        used += line["keyword"] in subject.census.keywords
        step = steps.setdefault((line["round"], ORIGINS.index(line["origin"])), line | {"keywords": []})
        if line["parents"] == step["parents"]:
            step["keywords"].append(line["keyword"])
    rounds = sorted({round for round, _ in counts})
    return {
        "total": counts.total(),
        "used": used,
        "origins": ORIGINS,
        "rounds": {f"round {round}": [counts[round, origin] for origin in ORIGINS] for round in rounds},
        "steps": [steps[key] for key in sorted(steps)],
        "sources": sources.most_common(6),
    }
