"""The folder that a report is about, with what several sections share."""

import heapq
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any

from ds2dspy.output.run import Run

KEPT = "kept"
MAX_DRAWN = 2000
FIRST_OF_EACH_FATE = 5


class Subject:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def run(self) -> Run:
        return Run(self.folder)

    @cached_property
    def census(self) -> "Census":
        return Census(self)

    def lines(self, name: str) -> Iterator[dict[str, Any]]:
        """Nothing if the file was left behind when the folder was copied."""
        return self.run.lines(name) if (self.folder / f"{name}.jsonl").exists() else iter(())


class Census:
    """One pass over all candidates, which counts them and holds on to a few. A fate is `KEPT` or a drop reason."""

    def __init__(self, subject: Subject) -> None:
        self.fates: Counter[str] = Counter()
        self.by_level: Counter[tuple[str | None, bool]] = Counter()
        """By Bloom level, and whether kept."""
        self.by_vote: Counter[tuple[int, int, bool]] = Counter()
        """By votes, samples, and whether kept. Only those that reached the vote."""
        self.answers: Counter[str] = Counter()
        self.keywords: set[str] = set()
        self.question_lengths: list[int] = []
        self.response_lengths: list[int] = []
        self.drawn = [line for *_, line in heapq.nsmallest(MAX_DRAWN, self._ranked(subject))]
        """Candidates with their `fate` and `place`. The first few of each fate lead, the rest are in random order."""

    def _ranked(self, subject: Subject) -> Iterator[tuple[float, int, dict[str, Any]]]:
        random, place = Random(0).random, 0
        for name in ("dataset", "dropped"):
            for line in subject.lines(name):
                fate = KEPT if name == "dataset" else line["reason"]
                self._count(line, fate)
                place += 1
                nth = self.fates[fate]
                line.pop("messages", None)
                line.update(fate=fate, place=place)
                yield (nth if nth <= FIRST_OF_EACH_FATE else FIRST_OF_EACH_FATE + 1 + random()), place, line

    def _count(self, line: dict[str, Any], fate: str) -> None:
        kept = fate == KEPT
        self.fates[fate] += 1
        self.by_level[line.get("bloom_level"), kept] += 1
        if line.get("samples"):
            self.by_vote[line["votes"], line["samples"], kept] += 1
        if kept:
            self.answers[str(line["answer"])[:60]] += 1
            self.keywords.update(line.get("keywords", ()))
            self.question_lengths.append(len(line["question"]))
            self.response_lengths.append(len(line["messages"][-1]["content"]))
