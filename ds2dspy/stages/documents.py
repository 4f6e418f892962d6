"""The order of writing from documents: lap after lap over all passages, with one call for each visit to a passage."""

import asyncio
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

from ds2dspy.corpus.support import keywords_of
from ds2dspy.lm.ask import call
from ds2dspy.lm.usage import metered, record
from ds2dspy.records import BLOOM_LEVELS, Brief, Keyword, Passage, Question, Usage
from ds2dspy.screen.words import is_within, words
from ds2dspy.seeds import digest, seed_of
from ds2dspy.stages.source import Draft, Source
from ds2dspy.task import Task

LEVELS = ("remember", "remember", *BLOOM_LEVELS)
"""By lap. Plain facts come first, and most often: a student can't reason from what it hasn't learnt."""
BYTES_A_QUESTION, MOST_QUESTIONS = 70, 10
AHEAD = 256
"""Questions that are written before their turn, if it is sure to come. A few calls would not fill a server."""


def questions_on(passage: Passage) -> int:
    """How many one visit asks for."""
    return min(max(round(len(passage.text.encode()) / BYTES_A_QUESTION), 1), MOST_QUESTIONS)


class _Visit(NamedTuple):
    written: list[tuple[Brief, Question]]
    usage: Usage
    used: Counter[str]
    """How often each of the passage's keywords has been asked about or has been an answer, on this lap or before."""


class FromDocuments(Source):
    """A request depends on its passage and lap, so a run on edited documents pays only for what has changed."""

    name = "documents"
    for_more = "Add documents, or raise --temperature."

    def __init__(self, program: Any, task: Task) -> None:
        super().__init__(program, task)
        self._passages = _in_order(list(program.documents), program.arrivals, self.settings.seed)
        self._visits = ((lap, passage) for lap in count() for passage in self._passages)
        self._latest: dict[Passage, asyncio.Task[_Visit]] = {}
        self._drafts: deque[tuple[asyncio.Task[_Visit], int]] = deque()
        self._taken = 0
        self._known: set[str] = set()

    async def next(self, at_least: int) -> Draft:
        while len(self._drafts) < min(max(at_least - self._taken, 1), AHEAD):
            lap, passage = next(self._visits)
            if lap == 0:
                self._list_keywords(passage)
            self._latest[passage] = visit = asyncio.create_task(self._visit(passage, lap, self._latest.get(passage)))
            self._drafts.extend((visit, index) for index in range(questions_on(passage)))
        self._taken += 1
        return partial(self._draft, *self._drafts.popleft())

    def pending(self) -> list[asyncio.Task[Any]]:
        return list(dict.fromkeys(visit for visit, _ in self._drafts))

    def _list_keywords(self, passage: Passage) -> None:
        new = [keyword for keyword in keywords_of(passage) if keyword not in self._known]
        self._known.update(new)
        self.keywords += [Keyword(keyword, "retrieved", 0, sources=[passage.source]) for keyword in new]

    async def _draft(self, visit: asyncio.Task[_Visit], index: int) -> tuple[Brief, Question]:
        written, usage, _ = await visit
        if index == 0:
            record(usage)
        return written[index]

    async def _visit(self, passage: Passage, lap: int, last: asyncio.Task[_Visit] | None) -> _Visit:
        """The first asks for any facts. Later ones name the keywords that the questions so far have left out."""
        keywords, wanted = keywords_of(passage), questions_on(passage)
        used = (await last).used if last else Counter[str]()
        chosen = sorted(keywords, key=used.__getitem__)[:wanted] if last else []
        level = LEVELS[lap % len(LEVELS)] if self.settings.bloom else None
        brief, usage = Brief(tuple(chosen), level, lap, passage=passage.name), dict[str, Usage]()
        shown = [passage, *self._partner(passage, brief)]
        with metered(usage, "write"):
            questions = (await call(self.program.passage_writer, self.task, brief, shown, wanted)).questions
        answers = "\n".join(one.key or "" for one in questions if not one.fault).casefold()
        used = used + Counter([*chosen, *(keyword for keyword in keywords if keyword.casefold() in answers)])
        written = [(replace(brief, keywords=_keywords_in(one, keywords)), one) for one in questions]
        return _Visit(written, Usage.total(usage.values()), used)

    def _partner(self, passage: Passage, brief: Brief) -> list[Passage]:
        """Above the first level, `pair_share` of the visits also see the passage that best matches their keywords."""
        luck = seed_of(self.settings.seed, brief.key()) % 1000 / 1000
        if brief.bloom_level in (None, "remember") or luck >= self.settings.pair_share:
            return []
        return [other for other in self.program.documents.search(" ".join(brief.keywords), 2) if other != passage][:1]


def _keywords_in(question: Question, keywords: list[str]) -> tuple[str, ...]:
    said = words(f"{question.key or ''} {question.text}")
    return tuple(islice((keyword for keyword in keywords if is_within(words(keyword), said)), 2))


def _in_order(passages: list[Passage], arrivals: Mapping[str, int], seed: int) -> list[Passage]:
    """The newest text first. Files take turns, and each is shuffled, so that a short run is spread over them all."""
    taken, rank = Counter[tuple[int, str]](), {}
    for passage in sorted(passages, key=lambda one: digest(seed, one.headed)):
        arrival = arrivals.get(passage.name, 0)
        taken[arrival, passage.source] += 1
        rank[passage] = (-arrival, taken[arrival, passage.source])
    return sorted(rank, key=rank.__getitem__)
