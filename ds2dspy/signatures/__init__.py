"""What each stage asks of the model.

A docstring is a prompt, and optimisers rewrite it whole. The rules for a reply's layout are therefore in the
output fields, out of their reach. Inputs run from most to least shared, so that servers cache the start.
"""

import dspy

from ds2dspy.records import Question

_KEYWORD_LIST = "Reply with a numbered list of keywords, each a noun phrase of one to four words, with no explanations."


class DescribeTask(dspy.Signature):
    """Say what kind of answer the described questions have. Use one of these names:
    number: one number, as in word problems and arithmetic
    choice: one of several options, as in multiple-choice tests, or questions on what is known about a subject
    open: advice, an explanation or other prose
    text: a name, a place or a date
    yes_no_maybe: yes, no or maybe
    math: an exact expression, only for algebra, geometry, calculus and other pure mathematics"""

    description: str = dspy.InputField()
    wanted: str = dspy.InputField()
    setup: str = dspy.OutputField(desc="Reply with two lines:\nFormat: <its name>\nLanguage: <the language>")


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
    """You write exam questions for the task below. Each fits the given Bloom level, and draws on the given keywords
    as far as the task's difficulty allows. It is realistic, states every fact needed and no others, has exactly one
    right answer, and does not give that answer away."""

    task: str = dspy.InputField()
    language: str = dspy.InputField()
    layout: str = dspy.InputField()
    keywords: list[str] = dspy.InputField()
    bloom_level: str = dspy.InputField()
    wanted: str = dspy.InputField()
    questions: list[Question] = dspy.OutputField(desc="Put each question between <question> and </question>.")


class AnswerWithVote(dspy.Signature):
    """You are an expert. Answer correctly, in a few short sentences. If a fact is missing or no answer is right, say
    so and do not guess."""

    task: str = dspy.InputField()
    language: str = dspy.InputField()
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
