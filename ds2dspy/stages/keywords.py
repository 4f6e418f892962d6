"""Stage 1: seed keywords, rounds of expansion in both directions, and retrieval.

The pool grows in waves, each wider than the last, and only when the plan needs more. So keyword work scales with
the rows, and a larger run begins as a smaller one does.
"""

from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

import dspy

from ds2dspy.answers import format_of
from ds2dspy.corpus import Corpus
from ds2dspy.lm.ask import ATTEMPTS, ask
from ds2dspy.lm.loop import together
from ds2dspy.records import Keyword
from ds2dspy.screen.lists import read_list, spelling_key
from ds2dspy.seeds import sample_of
from ds2dspy.settings import Settings
from ds2dspy.signatures import ExpandAdvanced, ExpandPrerequisite, ExtractKeywords, ListScenes, SeedKeywords, phrases
from ds2dspy.stages.own import Own
from ds2dspy.stages.stage import Stage, task_inputs, unusable
from ds2dspy.task import Task

WIDEST_WAVE, SCENES = 27, 20
SHOWN_AS = {"seed": "known_keywords", "prerequisite": "keywords_to_prepare_for", "advanced": "keywords_to_build_on"}


@dataclass
class Pool:
    keywords: list[Keyword] = field(default_factory=list)
    scenes: list[str] = field(default_factory=list)
    waves: int = 0
    dry: bool = False
    """The last wave found fewer new keywords than it made calls."""
    upto: list[dict[str, str]] = field(default_factory=list)
    """For each round, the keywords of that round and earlier ones, by spelling key.

    Samples are drawn from these. They hold nothing from later rounds, so a deeper run repeats a shallower one's calls.
    """

    def add(self, keyword: Keyword) -> None:
        key = spelling_key(keyword.keyword)
        if key not in self.upto[-1]:
            self.keywords.append(keyword)
        for known in self.upto[keyword.round :]:
            known.setdefault(key, keyword.keyword)

    def known(self, round: int) -> list[str]:
        return list(self.upto[round].values())


class KeywordGrower(Stage):
    """Adds one wave to `pool`, and gives the new `keywords`. The user's own are a wave, and all of round 0."""

    phrases = phrases.KEYWORDS
    own = Own()

    def __init__(self, settings: Settings | None = None, corpus: Corpus | None = None) -> None:
        super().__init__(settings)
        self.corpus = corpus
        self.seed = dspy.Predict(SeedKeywords)
        self.prerequisite = dspy.Predict(ExpandPrerequisite)
        self.advanced = dspy.Predict(ExpandAdvanced)
        self.retrieved = dspy.Predict(ExtractKeywords)
        self.scenes = dspy.Predict(ListScenes)

    async def aforward(self, task: Task, pool: Pool | None = None) -> dspy.Prediction:
        pool = pool or Pool()
        pool.upto = pool.upto or [{} for _ in range(self.settings.depth + 1)]
        before, calls = len(pool.keywords), 0
        lanes = [(pool.waves, lane) for lane in range(min(3**pool.waves, WIDEST_WAVE))]

        async def gather(lists: list[Coroutine[Any, Any, list[Keyword]]]) -> None:
            nonlocal calls
            calls += len(lists)
            for keywords in await together(lists):
                for keyword in keywords:
                    pool.add(keyword)

        rounds = range(1 if self.own.keywords else 0, self.settings.depth + 1)
        fixed = format_of(task).keywords if task.format else ()
        if fixed or (self.own.keywords and not pool.waves):
            rounds = range(0)
            for keyword in self.own.keywords or fixed:
                pool.add(Keyword(keyword, "seed", 0))
        for round in rounds:
            known = pool.known(max(round - 1, 0))
            origins = ["prerequisite", "advanced"] if round else ["seed"]
            await gather([self._expand(task, origin, round, lane, known) for origin in origins for lane in lanes])
            if self.corpus and self.settings.passages:
                known = pool.known(round)
                await gather([self._retrieve(task, self.corpus, round, lane, known) for lane in lanes])
        if self._has_scenes(task):
            pool.scenes = list(dict.fromkeys(pool.scenes + await self._more_scenes(task, pool)))
        new = pool.keywords[before:]
        pool.waves, pool.dry = pool.waves + 1, len(new) < max(calls, 1)
        return dspy.Prediction(keywords=new)

    def _has_scenes(self, task: Task) -> bool:
        return bool(self.settings.variety and task.format and format_of(task).tells_stories)

    async def _more_scenes(self, task: Task, pool: Pool) -> list[str]:
        item = ("scenes", pool.waves)
        inputs = task_inputs(task) | {"known_scenes": sample_of(pool.scenes, SCENES, self.settings.seed, item)}
        inputs["wanted"] = f"{SCENES} {self.phrases['wanted.scenes']}"
        return (await ask_list(self.scenes, self.settings, item, SCENES, "scenes", False, inputs))[:SCENES]

    async def _expand(self, task: Task, origin: Any, round: int, lane: object, known: list[str]) -> list[Keyword]:
        item = (origin, round, lane)
        shown = sample_of(known, self.settings.sample_size, self.settings.seed, item)
        keywords = await self._list(task, origin, item, essential=not known, **{SHOWN_AS[origin]: shown})
        return [Keyword(keyword, origin, round, shown if round else []) for keyword in keywords]

    async def _retrieve(self, task: Task, corpus: Corpus, round: int, lane: object, known: list[str]) -> list[Keyword]:
        item = ("retrieved", round, lane)
        query = sample_of(known, self.settings.sample_size, self.settings.seed, item)
        passages = corpus.search(" ".join([task.description, *query]), self.settings.passages)
        if not passages:
            return []
        text = "".join(f"\n{passage.text}\n" for passage in passages)
        sources = list(dict.fromkeys(passage.source for passage in passages))
        keywords = await self._list(task, "retrieved", item, essential=False, passages=text)
        return [Keyword(keyword, "retrieved", round, query, sources) for keyword in keywords]

    async def _list(self, task: Task, origin: str, item: object, essential: bool, **inputs: Any) -> list[str]:
        count = self.settings.sample_size
        suited = self.settings.variety and self.phrases.get(f"wanted.{task.format}.{origin}")
        wanted = suited or self.phrases[f"wanted.{origin}"]
        inputs |= task_inputs(task) | {"wanted": f"{count} {wanted}"}
        listed = await ask_list(getattr(self, origin), self.settings, item, count, "keywords", essential, inputs)
        return listed[:count]


async def ask_list(
    predict: dspy.Module,
    settings: Settings,
    item: object,
    count: int,
    what: str,
    essential: bool,
    inputs: dict[str, Any],
) -> list[str]:
    """The model's list, which may be longer than the `count` asked for. If it is `essential`, it is never empty."""

    def overran(reply: str) -> bool:
        """Small models list on until they are cut off. What was asked for is there all the same."""
        return len(read_list(reply)) > count

    for again in range(ATTEMPTS if essential else 1):
        listed = await ask(predict, settings, (item, again), enough=overran, **inputs)
        names = listed.keywords or (read_list(listed.reply) if listed.fault and overran(listed.reply) else [])
        if names or listed.fault:
            break
    if essential and not names:
        raise unusable(what, listed, "Try a larger or instruction-tuned model.")
    return names
