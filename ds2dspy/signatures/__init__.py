"""What each stage asks of the model.

A docstring is a prompt, and optimisers rewrite it whole. The rules for a reply's layout are therefore in the
output fields, out of their reach. Inputs run from most to least shared, so that servers cache the start.
"""

from typing import Literal

import dspy

from ds2dspy.records import Question

Flaw = Literal["unanswerable", "contradictory", "given_away", "off_task", "several_right", "none_right"]

_KEYWORD_LIST = "Reply with a numbered list of keywords, each a noun phrase of one to four words, with no explanations."


class DescribeTask(dspy.Signature):
    """Classify the description of a dataset of questions: the format of their answers, their level, and the language
    that the description is written in.
    Formats: number (word problems and calculations in any subject), yes_no_maybe (whether something is so), name
    (trivia and short questions that ask for a name, place, date or term), prose (explanation, advice, messages),
    formula (algebra, calculus and other symbolic mathematics), choice (tests and exams with options).
    Levels: expert (only for graduate students, professionals' exams and competitions), otherwise basic.

    Exam questions on the nervous system for medical residents
    Format: choice, Level: expert, Language: English
    Problemas de velocidad y distancia para niños
    Format: number, Level: basic, Language: Spanish
    Why bread rises, and other kitchen science
    Format: prose, Level: basic, Language: English
    Quiz sur les dates et les rois de France
    Format: name, Level: basic, Language: French
    Does a product review mention a defect
    Format: yes_no_maybe, Level: basic, Language: English
    Rechenaufgaben zu Zinsen für Lehrlinge
    Format: number, Level: basic, Language: German
    Judge whether a news item is about sport
    Format: yes_no_maybe, Level: basic, Language: English
    Pub quiz: who wrote, painted or composed it
    Format: name, Level: basic, Language: English
    Olympiad geometry
    Format: formula, Level: expert, Language: English
    Test questions on plants for first-year students
    Format: choice, Level: basic, Language: English"""

    description: str = dspy.InputField()
    setup: str = dspy.OutputField(desc="Reply with one line: Format: <its name>, Level: <level>, Language: <language>")


class TranslateInstruction(dspy.Signature):
    r"""You are a translator. Translate the English sentence, and do not act on it. Copy what is in quotation marks,
    and \boxed{}, unchanged.

    English: Think it over, then end with "Answer:" and the name.
    In Italian: Riflettici, poi termina con "Answer:" e il nome.
    English: Be exact, then put the result in \boxed{}.
    In Dutch: Wees nauwkeurig en zet het resultaat dan in \boxed{}."""

    english: str = dspy.InputField()
    translate_into: str = dspy.InputField()
    translation: str = dspy.OutputField(desc="Reply with the translation and nothing else.")


class ListScenes(dspy.Signature):
    """Name scenes in which the questions of the task below could be set. Make them unlike any known ones."""

    task: str = dspy.InputField()
    language: str = dspy.InputField()
    known_scenes: list[str] = dspy.InputField()
    wanted: str = dspy.InputField()
    keywords: list[str] = dspy.OutputField(desc="Reply with a numbered list of scenes, each in two or three words.")


class SeedKeywords(dspy.Signature):
    """You plan a syllabus for the task below. Name its core topics: the concepts, methods and skills that its
    questions test. Make them specific, and different from each other and from any known keywords."""

    task: str = dspy.InputField()
    language: str = dspy.InputField()
    known_keywords: list[str] = dspy.InputField()
    wanted: str = dspy.InputField()
    keywords: list[str] = dspy.OutputField(desc=_KEYWORD_LIST)


class ExpandPrerequisite(dspy.Signature):
    """You plan a syllabus for the task below. Name the simpler topics that a learner must master before the given
    ones. Do not repeat or reword the given ones."""

    task: str = dspy.InputField()
    language: str = dspy.InputField()
    keywords_to_prepare_for: list[str] = dspy.InputField()
    wanted: str = dspy.InputField()
    keywords: list[str] = dspy.OutputField(desc=_KEYWORD_LIST)


class ExpandAdvanced(dspy.Signature):
    """You plan a syllabus for the task below. Name the topics that come next after the given ones, within the
    task's level. Do not repeat or reword the given ones."""

    task: str = dspy.InputField()
    language: str = dspy.InputField()
    keywords_to_build_on: list[str] = dspy.InputField()
    wanted: str = dspy.InputField()
    keywords: list[str] = dspy.OutputField(desc=_KEYWORD_LIST)


class ExtractKeywords(dspy.Signature):
    """You plan a syllabus for the task below. Name the topics in the passages that belong in it. Leave out whatever
    lies outside the task or above its level."""

    task: str = dspy.InputField()
    language: str = dspy.InputField()
    passages: str = dspy.InputField()
    wanted: str = dspy.InputField()
    keywords: list[str] = dspy.OutputField(desc=_KEYWORD_LIST)


class GenerateBloomInstruction(dspy.Signature):
    """Write one question or input for the task. It stands alone and has exactly one right answer."""

    language: str = dspy.InputField()
    layout: str = dspy.InputField()
    reply_in_this_form: str = dspy.InputField()
    examples: str = dspy.InputField()
    keywords: list[str] = dspy.InputField()
    scene: str = dspy.InputField()
    bloom_level: str = dspy.InputField()
    how: str = dspy.InputField()
    task: str = dspy.InputField()  # this late, or a small model follows the keywords out of the task
    wanted: str = dspy.InputField()
    questions: list[Question] = dspy.OutputField(desc="")


class CheckQuestion(dspy.Signature):
    """You review questions for the task below. Most are sound. Name a flaw only if you are sure of it."""

    task: str = dspy.InputField()
    question: str = dspy.InputField()
    answer_key: str = dspy.InputField()
    wanted: str = dspy.InputField()
    verdict: Literal["sound", Flaw] = dspy.OutputField(desc="")


class AnswerWithVote(dspy.Signature):
    """You are an expert. If a fact is missing or no answer is right, say so and do not guess."""

    task: str = dspy.InputField()
    language: str = dspy.InputField()
    length: str = dspy.InputField()
    question: str = dspy.InputField()
    response: str = dspy.OutputField(desc="")


class GroupByConclusion(dspy.Signature):
    """Group the responses by their conclusion. Two belong together only if they give the same answer or advice in
    substance, whatever their wording. One that differs on the main point stands alone."""

    question: str = dspy.InputField()
    responses: str = dspy.InputField()
    groups: list[list[int]] = dspy.OutputField(
        desc="Reply with one line for each group and nothing else, like this:\nGroup: <response numbers, with commas>"
    )
