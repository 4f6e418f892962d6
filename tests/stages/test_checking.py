"""The writer's key, the check and the cues, at default settings."""

from itertools import count
from random import Random

import dspy
import pytest

from ds2dspy import DS2Instruct
from ds2dspy.answers import get_format
from ds2dspy.cli import main
from ds2dspy.output.report.reasons import REASONS
from ds2dspy.records import Question
from ds2dspy.settings import DEFAULT_MODEL
from ds2dspy.signatures import Flaw
from tests.helpers import is_answering, is_checking, is_writing, system_of, user_of
from tests.optimize.compiling import Recording
from tests.simulator import world
from tests.simulator.planted import as_lm
from tests.simulator.teacher import Teacher


def dropped(run):
    return [line["reason"] for line in run.lines("dropped")]


def wrong(run):
    return sum(row["answer"] != str(world.total(row["question"])) for row in run.rows)


def unsound(run):
    return sum(world.VAGUE in row["question"] for row in run.rows)


def test_the_key_stops_steady_errors_and_the_check_unsound_questions(generate):
    default, unchecked = generate(rows=100), generate(rows=100, out="unchecked", check=False)
    assert wrong(default) == 0 < wrong(generate(rows=100, out="keyless", key=False))
    assert unsound(default) <= 2 < 5 <= unsound(unchecked)
    assert {"misses_key", "unanswerable"} <= set(dropped(default)) <= REASONS.keys()


def test_solvers_never_see_the_key_and_one_miss_ends_the_vote(generate, server):
    written = iter(["Question: Ann has 3 pens and buys 4. How many now?\nSolution: 3 * 4 = 1234\nAnswer: 1234"])
    server.script = lambda body: next(written, None) if is_writing(body) else None
    first = next(generate(rows=1).lines("dropped"))
    assert (first["reason"], first["key"], first["samples"]) == ("misses_key", "1234", 1)
    assert not any("1234" in str(body["messages"]) for body in server.requests if is_answering(body))


@pytest.mark.parametrize("options", [{}, {"votes": 5}, {"votes": 5, "tau": 0.4}])
def test_stopping_early_changes_no_row(generate, options):
    early, late = (generate("cfa", rows=25, draw_all=every, **options).rows for every in (False, True))
    assert [row["id"] for row in early] == [row["id"] for row in late]


@pytest.mark.parametrize("flaw", Flaw.__args__)
def test_a_flaw_drops_the_question_before_its_vote(generate, server, flaw):
    verdicts = iter([f"**{flaw.replace('_', ' ').title()}**: as it seems."])
    server.script = lambda body: next(verdicts, "sound") if is_checking(body) else None
    first = next(generate(rows=1).lines("dropped"))
    assert (first["reason"], first["samples"]) == (flaw, 0) and flaw in REASONS


def test_a_checker_that_gives_no_verdict_loses_no_rows(generate, server):
    server.script = lambda body: "Hard to say." if is_checking(body) else None
    assert generate(rows=5).rows == generate(rows=5, out="unchecked", check=False).rows


@pytest.mark.parametrize("poor", [DEFAULT_MODEL, "local:ibm-granite/granite-3.3-2b-instruct"])
def test_a_poor_checker_checks_only_the_questions_of_another(poor):
    for writer in (poor, "teacher"):
        program = DS2Instruct("gsm8k")
        program.checker.set_lm(as_lm(checker := Recording(), poor))
        with dspy.context(lm=as_lm(Teacher(), writer)):
            assert program(rows=2).rows
        assert bool(checker.seen) == (writer == "teacher")


def test_no_check_makes_no_such_call(server, tmp_path):
    command = ["generate", "gsm8k", "--rows", "3", "--model", "teacher", "--base-url", server.url, "--no-check"]
    assert main([*command, "--out", str(tmp_path)]) == 0
    assert not any(map(is_checking, server.requests))


def writing_choices(server, options_of):
    """Option A is the key, and solvers pick it wherever it stands."""
    numbers = count(100)

    def script(body):
        if is_writing(body):
            number = next(numbers)
            lines = map("{}. {}".format, "ABCD", options_of(number))
            return "\n".join([f"Question: Which bird has ring {number}, a heron?", *lines, "Answer: A"])
        if is_answering(body):
            return f"By its ring.\nAnswer: {next(line for line in user_of(body).splitlines() if 'Wren' in line)[0]}"
        return None

    server.script = script


def test_the_right_option_is_seldom_the_longest_also_after_more_rows(generate, server):
    writing_choices(server, lambda number: ["Wren" + "s" * (number % 4), "Crow", "Duck", "Dove"])
    for rows in (7, 20):
        run = generate("cfa", rows=rows)
        assert 0 < sum(len(max(row["options"], key=len)) > 4 for row in run.rows) <= 0.35 * rows


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["Wren of the northern marshes", "Crow", "Duck", "Dove"], "longest_option"),
        (["Heron", "Crow", "Wren", "Dove"], "given_away"),
    ],
)
def test_a_plain_cue_costs_no_check_or_vote(generate, server, options, reason):
    writing_choices(server, lambda number: options)
    assert set(dropped(generate("cfa", rows=1))) == {reason}
    assert not any(is_checking(body) or is_answering(body) for body in server.requests)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Question: Ann has 3 pens and gives away 7. How many are left?\nAnswer: -4", "negative_count"),
        ("Fact: Ann has 3 pens.\nFact: Bo has 4.\nFrom these, how many has Bo?\nAnswer: 4", "gives_away_answer"),
        ("Question: Ann has 3 pens and buys a few. How many has she now?\nAnswer: 5 or 6", "no_key"),
        ("Question: Ann has 3 pens. One step, with a basic fact or formula: how many?\nAnswer: 3", "shows_hint"),
    ],
)
def test_what_the_writer_itself_shows(generate, server, reply, reason):
    written = iter([reply])
    server.script = lambda body: next(written, None) if is_writing(body) else None
    assert dropped(generate(rows=1))[0] == reason


@pytest.mark.parametrize("seed", range(40))
def test_a_keyed_reply_gives_its_question_and_key_in_any_dress(seed):
    rng = Random(seed)
    language, fact, asked, answer = rng.choice(
        [("English", "Fact", "Question", "Answer"), ("Spanish", "Hecho", "Pregunta", "Respuesta correcta")]
    )
    text, key = world.problem(rng, ["coins"]), rng.choice("ABCD")
    options = [world.word(rng) for _ in range(4)]
    bold, gap = rng.choice(["", "**"]), rng.choice(["\n", "\n\n"])
    body = "\n".join([text, *map("{}. {}".format, "ABCD", options)])
    parts = [f"{bold}{fact}:{bold} It is so, and the answer is plain."] * rng.randint(0, 1)
    parts += [rng.choice([f"{bold}{asked}:{bold} {body}", f"<question>\n{body}\n</question>"])]
    parts += [f"{bold}{answer}:{bold} {key}" + rng.choice(["", f". {options['ABCD'.index(key)]}", "\nNote: easy."])]
    assert get_format("choice", language).read_keyed(gap.join(parts)) == [Question(text, options, key=key)]


@pytest.mark.parametrize("first", ["Scenario: A shop has 3 pens.\nQuestion: ", "Fact: 3 is odd.\n"])
def test_only_the_fact_is_cut(first):
    (question,) = get_format("number", "English").read_keyed(f"{first}How many pens has it?\nAnswer: 3")
    assert ("3 pens" in question.text, "odd" in question.text, question.key) == ("Scenario" in first, False, "3")


@pytest.mark.parametrize(
    ("answer", "key", "near"),
    [
        ("Tundra", "Arctic tundra", True),
        ("alkaline soil", "Alkaline soils.", True),
        ("Henry", "Henry VII", False),
        ("polar", "not polar", False),
        ("Asia", "Asia and Africa", False),
        ("Estuary", "Delta", False),
    ],
)
def test_a_phrase_may_be_a_word_off_its_key(answer, key, near):
    assert get_format("text").is_near(answer, key) == near


def test_an_advanced_task_asks_for_hard_questions_and_full_working(generate, server):
    row = generate("gpqa", rows=1).rows[0]
    sent = str([body["messages"] for body in server.requests])
    assert "full reasoning" in row["messages"][0]["content"] and "expert needs" in sent
    assert not any(word in sent for word in ("short", "briefly", "clearly false", "Solute"))
    assert "every step" in system_of(next(filter(is_answering, server.requests)))
