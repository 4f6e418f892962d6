"""Stage 2: questions on a keyword or a pair, at a Bloom level, each with the answer that its writer commits to."""

from dataclasses import replace
from typing import Any

import dspy

from ds2dspy.answers import Format, format_of, lettered
from ds2dspy.answers.choice import MIN_OPTIONS
from ds2dspy.lm.ask import ask
from ds2dspy.records import Brief, Question
from ds2dspy.screen.questions import holds_material, names_answer
from ds2dspy.screen.words import words
from ds2dspy.seeds import sample_of, seed_of
from ds2dspy.settings import Settings
from ds2dspy.signatures import GenerateBloomInstruction, phrases
from ds2dspy.stages.own import Own
from ds2dspy.stages.stage import Stage, may_demonstrate, task_inputs
from ds2dspy.task import Task

HINT_WORDS = 6
"""So many of a Bloom hint's words in a row are no coincidence."""
KEY_WORDS = 6
"""Samples don't agree on the wording of a longer phrase."""
EXAMPLES_SHOWN, EXAMPLES_LENGTH = 3, 4000
"""Of the user's examples in one call. Fewer are shown if they would take more characters."""


async def ask_questions(
    predict: dspy.Module,
    settings: Settings,
    item: object,
    count: int,
    format: Format,
    keyed: bool = False,
    **inputs: Any,
) -> list[Question]:
    """Exactly `count` screened questions. Each that the model failed to write stands as one with a `fault`."""
    read = format.read_keyed if keyed else format.read_questions
    written = await ask(predict, settings, item, readers={"questions": read}, **inputs)
    questions = [format.screen(question) for question in (written.questions or [])[:count]]
    missing = Question("" if questions else written.reply, fault=written.fault or "malformed")
    return questions + [missing] * (count - len(questions))


class QuestionWriter(Stage):
    """Gives one `question`, with its key. If it is not worth a vote, it has a `fault`."""

    phrases = phrases.WRITING
    own = Own()

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.write = dspy.Predict(GenerateBloomInstruction)

    async def aforward(self, task: Task, brief: Brief) -> dspy.Prediction:
        format, say = format_of(task), self.phrases
        own_form = format.name if f"form.{format.name}" in say else format.form
        form = own_form if self.settings.key else "plain"
        hint = self.hint(format, brief.bloom_level) if brief.bloom_level else ""
        level = "advanced" if task.difficulty == "advanced" else f"basic.{format.name}"
        wanted = [say[level]] if level in say else []
        layout, examples = str(format.name), self._own_examples(brief)
        if examples:
            wanted = [say["like_examples"]]
            layout = "like_examples" if format.name == "choice" and len(examples[0].options) >= MIN_OPTIONS else layout
        steer, steering = None, say.get(f"steer.{format.name}", say["steer"])
        if format.steers and self.settings.balance:
            steer = brief.steer or format.steers[seed_of(self.settings.seed, brief.key()) % len(format.steers)]
            wanted.insert(0, f"{steering} {steer}")
        inputs = task_inputs(task) | {"layout": format.layout_for_writer(say[f"layout.{layout}"])}
        inputs["keywords"] = list(brief.keywords)
        inputs |= {"reply_in_this_form": "\n" + say[f"form.{form}"], "scene": brief.scene or "", "how": hint}
        inputs["bloom_level"] = "" if self.settings.key else brief.bloom_level or ""  # the name shows up in questions
        inputs["wanted"] = ", ".join(wanted)
        # Not as demonstrations: they lack the fact or the solution, and the writer would then leave those out too.
        inputs["examples"] = "".join(f"\n{_shown(one, form != 'plain')}\n" for one in examples)
        if form != "plain" and not examples and (example := self._example(task, brief)):
            keywords, _, reply = example.partition("\n")
            # Asked for anything that the example was not, a small model leaves the example's form.
            its_steer = say.get(f"example.{format.name}.steer", reply.rpartition("Answer: ")[2])
            alike = [f"{steering} {its_steer}", *wanted[1:]] if steer else wanted
            inputs["demos"] = [{"keywords": keywords, "how": hint, "wanted": ", ".join(alike), "questions": reply}]
            if format.form != "fact":  # from the example alone, a writer leaves out the fact
                inputs["reply_in_this_form"] = ""
        (question,) = await ask_questions(self.write, self.settings, brief.key(), 1, format, form != "plain", **inputs)
        if steer and form != "plain":
            question = format.steered(question, steer)
        if not question.fault and format.name == "text" and question.key:
            question = replace(question, fault=_phrase_fault(question.text, question.key))
        if not question.fault and _shows(hint, question.text):
            question = replace(question, fault="shows_hint")
        if not question.fault and self.own.copies_example(question.with_options):
            question = replace(question, fault="copies_example")
        return dspy.Prediction(question=await format.tried(question))

    def _own_examples(self, brief: Brief) -> list[Question]:
        examples = self.own.examples and sample_of(self.own.examples, EXAMPLES_SHOWN, self.settings.seed, brief.key())
        count = len(examples)
        while count > 1 and sum(len(one.with_options) for one in examples[:count]) > EXAMPLES_LENGTH:
            count -= 1
        return list(examples[:count])

    def hint(self, format: Format, level: str) -> str:
        """How a question of this format reaches that Bloom level."""
        kind = "computed" if format.computed else format.name
        return self.phrases.get(f"bloom.{kind}.{level}", self.phrases[f"bloom.{level}"])

    def _example(self, task: Task, brief: Brief) -> str:
        if not may_demonstrate(self.write, format_of(task).language):
            return ""
        name = f"example.{task.format}"
        if task.difficulty == "advanced":
            return self.phrases.get(f"{name}.advanced", "")
        return self.phrases.get(f"{name}.{brief.bloom_level}", self.phrases.get(name, ""))


def _shown(example: Question, keyed: bool) -> str:
    key = [f"Answer: {example.key}"] if keyed and example.key else []
    return "\n".join([example.text, *lettered(example.options), *key])


def _phrase_fault(text: str, key: str) -> str | None:
    """A passage may hold the answer, but a question of a sentence or two must not."""
    if len(key.split()) > KEY_WORDS:
        return "no_key"
    return "gives_away_answer" if names_answer(text, key) and not holds_material(text) else None


def _shows(hint: str, question: str) -> bool:
    asked, told = " ".join(words(question)), words(hint)
    runs = (" ".join(told[at : at + HINT_WORDS]) for at in range(len(told) - HINT_WORDS + 1))
    return any(run in asked for run in ("bloom level", "bloom taxonomy", *runs))
