import asyncio
import multiprocessing
import sys
from itertools import cycle
from random import Random

import dspy
import pytest

import ds2dspy
from ds2dspy.records import Brief, Question
from ds2dspy.stages.keywords import KeywordGrower
from ds2dspy.stages.voting import Voter
from ds2dspy.stages.writing import QuestionWriter
from ds2dspy.task import PRESETS
from tests.helpers import dataset_bytes, is_answering, is_checking, is_listing, is_writing, system_of, user_of
from tests.simulator import world


def test_it_is_a_dspy_module_that_runs_on_any_lm(ambient_lm):
    program = ds2dspy.DS2Instruct("gsm8k", votes=3)
    assert isinstance(program, dspy.Module) and len(program.predictors()) == len(program.by_signature())
    assert len(program(rows=4).rows) == 4


def test_it_runs_inside_a_running_loop(ambient_lm, tmp_path):
    async def notebook():
        program = ds2dspy.DS2Instruct("gsm8k")
        written = ds2dspy.generate("gsm8k", rows=3, lm=ambient_lm, out=tmp_path)
        return program(rows=3).rows, (await program.acall(rows=3)).rows, written.rows

    called, awaited, written = asyncio.run(notebook())
    assert called == awaited == written and len(called) == 3


def test_each_stage_works_alone(ambient_lm):
    task = PRESETS["gsm8k"]
    keyword = KeywordGrower()(task).keywords[0].keyword
    question = QuestionWriter()(task, Brief((keyword,), "apply")).question
    assert keyword in question.text
    assert Voter()(task, Question("Ann has 3 apples and buys 4. How many now?")).answer == "7"


def test_a_forked_child_can_call_it(ambient_lm):
    program = ds2dspy.DS2Instruct("gsm8k", depth=0)
    rows = program(rows=1).rows
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(program(rows=1).rows != rows))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_row_that_mentions_a_reasoning_tag_is_whole(generate, server):
    response = "Ask the model to put its working inside `<reasoning>` tags, and to answer after them."
    server.script = lambda body: response if is_answering(body) else None
    assert generate(format="open", rows=1, votes=1).rows[0]["response"] == response


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_gives_rows_of_its_format(generate, preset):
    run = generate(preset, rows=4)
    for row in run.rows:
        assert ds2dspy.vote([row["response"]], run.task.format, options=row["options"]).answer == row["answer"]
        assert row["question"] in row["messages"][0]["content"] and row["messages"][1]["content"] == row["response"]
    assert len(run.rows) == 4


def test_format_and_language_are_inferred(generate, server):
    server.script = lambda body: "**Format:** choice\n**Language:** Spanish" if not server.requests[1:] else None
    run = generate("Preguntas sobre bonos")
    assert (run.task.format, run.task.language, run.summary["format_inferred"]) == ("choice", "Spanish", True)
    assert all(
        "Language: Spanish" in system_of(body)
        for body in server.requests[1:]
        if "Task:" in system_of(body) and not is_checking(body)
    )


@pytest.mark.parametrize(("reply", "language"), [("text\nGerman", "German"), ("Format: text\nLanguage: English", None)])
def test_the_language_as_small_models_give_it(generate, server, reply, language):
    server.script = lambda body: reply if not server.requests[1:] else None
    assert generate("Fragen nach Hauptstädten", rows=1).task.language == language


def test_a_format_that_cannot_be_inferred_is_asked_for(generate, server):
    server.script = lambda body: "Who knows."
    with pytest.raises(ds2dspy.UserError, match="--format"):
        generate("Questions on bonds")


def test_braces_and_markers_reach_the_model_unchanged(generate, server):
    description = r'Reply {"answer": 1} in \boxed{} ${x} <<CUSTOM-TYPE-START-IDENTIFIER>>[]'
    server.script = lambda body: "1. \\frac{a}{b}" if is_listing(body) else None
    generate(description, format="number", rows=2)
    writing = next(filter(is_writing, server.requests))
    assert description in user_of(writing) and r"\frac{a}{b}" in user_of(writing)


def test_a_model_that_repeats_itself_ends_the_run(generate, server):
    questions = cycle([world.problem(Random(seed), ["coins"]) for seed in range(3)])
    server.script = lambda body: next(questions) if is_writing(body) else None if is_listing(body) else "Answer: 1"
    run = generate(rows=20)
    assert len(run.rows) == 3 and "run out of new questions" in run.stopped
    assert len(server.requests) < 120


def test_arrival_order_changes_no_byte(generate, server):
    one_by_one = dataset_bytes(generate("cfa", out="a", rows=60, depth=0, concurrency=1))
    server.script = lambda body: asyncio.sleep(Random(body["seed"]).random() / 50)
    assert dataset_bytes(generate("cfa", out="b", rows=60, depth=0, concurrency=64)) == one_by_one


def test_nothing_is_paid_for_and_thrown_away(generate, server):
    run = generate(rows=50, concurrency=64)
    counts = run.summary["counts"]
    assert len(server.requests) == 6 + 2 * counts["candidates"] + counts["samples"] == run.summary["usage"]["calls"]


def test_benchmark_questions_are_excluded(generate, tmp_path):
    first = generate(rows=5).rows[2]
    (tmp_path / "test.csv").write_text(f'question,answer\n"{first["question"]}",1\n')
    run = generate(rows=5, exclude=tmp_path / "test.csv")
    assert [line["id"] for line in run.lines("dropped") if line["reason"] == "benchmark_overlap"] == [first["id"]]
    assert len(run.rows) == 5
