"""Stage 3: independent samples answer a question, until no further one could change the vote."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import dspy

from ds2dspy.answers import Tally, arrange, flaw, get_format, tally, votes_needed
from ds2dspy.lm.ask import ask
from ds2dspy.lm.loop import together
from ds2dspy.records import Question, Sample
from ds2dspy.screen.questions import doubts_the_question
from ds2dspy.seeds import seed_of
from ds2dspy.settings import Settings
from ds2dspy.signatures import AnswerWithVote, GroupByConclusion
from ds2dspy.stages.stage import Stage, about
from ds2dspy.task import Task

Ballot = tuple[Sample, str | None]
"""A sample and its vote. For a choice, that is the letter in the writer's order, not the sample's."""


class Voter(Stage):
    """Gives the `samples`, the top `answer`, and the `reason` to drop the question or None."""

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.answer = dspy.Predict(AnswerWithVote)
        self.group = dspy.Predict(GroupByConclusion)

    async def aforward(self, task: Task, question: Question) -> dspy.Prediction:
        n, tau = self.settings.votes, self.settings.tau
        needed = votes_needed(n, tau)
        ballots: list[Ballot] = []
        count = tally([], get_format(task.answer_format), n, tau)
        draw = n if self.settings.draw_all else count.to_draw
        while draw:
            numbers = range(len(ballots), len(ballots) + draw)
            ballots += await together(self._sample(task, question, number) for number in numbers)
            count = await self._tally(task, question, ballots)
            # Most samples answer a flawed question without a word, so one objection outweighs them. Only those that
            # every kept question gets can object: stopping early then changes no verdict.
            doubted = any(sample.fault == "doubted" for sample, _ in ballots[:needed])
            draw = 0 if doubted else count.to_draw
        samples = [replace(sample, agrees=at in count.agreeing) for at, (sample, _) in enumerate(ballots)]
        answer = samples[count.agreeing[0]].answer if count.agreeing and task.format == "open" else count.answer
        reason = "doubted" if doubted else _reason(count, samples, needed)
        return dspy.Prediction(samples=samples, answer=answer, reason=reason)

    async def _sample(self, task: Task, question: Question, number: int) -> Ballot:
        format = get_format(task.answer_format)
        options, order = question.options, None
        if options and self.settings.balance:
            shown = arrange(options, seed_of(self.settings.seed, question.text), number)
            options, order = shown.options, shown.order
        prompt = format.ask(question.text, options)
        drawn = await ask(self.answer, self.settings, (question.text, number), **about(task), question=prompt)
        fault = drawn.fault or flaw(drawn.reply, prompt)
        if not fault and (options or format.computed) and doubts_the_question(drawn.reply):
            fault = "doubted"
        answer = None if fault else format.read(drawn.reply, options)
        vote = chr(ord("A") + order[ord(answer) - ord("A")]) if answer and order else answer
        return Sample(
            prompt, drawn.reply, options, answer and format.label(answer), fault or (None if answer else "unreadable")
        ), vote

    async def _tally(self, task: Task, question: Question, ballots: Sequence[Ballot]) -> Tally:
        format, votes = get_format(task.answer_format), [vote for _, vote in ballots]
        if format.name == "open":
            format, votes = get_format("number"), await self._groups(question, ballots)
        if format.blocking:
            return await asyncio.to_thread(tally, votes, format, self.settings.votes, self.settings.tau)
        return tally(votes, format, self.settings.votes, self.settings.tau)

    async def _groups(self, question: Question, ballots: Sequence[Ballot]) -> list[str | None]:
        """A label for each sample. One that the model puts in no group, or in two, agrees with no other."""
        voters = [at for at, (_, vote) in enumerate(ballots) if vote]
        labels = {at: at for at in voters}
        if len(voters) > 1:
            text = "".join(f"\n\nResponse {k}: {ballots[at][0].response}" for k, at in enumerate(voters, 1))
            grouped = await ask(self.group, self.settings, "group", question=question.text, responses=text)
            groups = [] if grouped.fault else {frozenset(group) for group in grouped.groups}
            mentions = Counter(number for group in groups for number in group)
            for group in groups:
                members = [voters[k - 1] for k in sorted(group) if mentions[k] == 1 and 1 <= k <= len(voters)]
                if members:
                    labels |= dict.fromkeys(members, members[0])
        return [str(labels[at]) if at in labels else None for at in range(len(ballots))]


def _reason(count: Tally, samples: Sequence[Sample], needed: int) -> str | None:
    if count.kept:
        return None
    if count.count == 0:
        return Counter(sample.fault for sample in samples).most_common(1)[0][0] or "unreadable"
    return "below_tau" if count.count < needed else "tie"
