import json
from collections import Counter

import pytest

import ds2dspy
from ds2dspy.answers import get_format
from ds2dspy.cli import main
from ds2dspy.errors import UserError
from ds2dspy.evaluate.benchmarks import load_benchmark
from ds2dspy.evaluate.stats import macro_f1
from ds2dspy.task import Task
from tests.conftest import ROOT
from tests.helpers import is_answering, is_writing, user_of
from tests.simulator.applied import label_cue
from tests.simulator.teacher import Teacher

TASK, TICKETS = "Route the tickets of a shop", ROOT / "data" / "tickets.toml"
LABELS = ["billing", "not billing", "card_arrival", "C", "C++", "N/A", "bug (minor)"]


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("It is about a charge.\nAnswer: Billing.", "billing"),
        ("**Answer:** `not billing`", "not billing"),
        ("Answer: card arrival", "card_arrival"),
        ("Answer: C++", "C++"),
        ("There is not enough information.\nAnswer: N/A", "N/A"),
        ("Answer: bug (minor)", "bug (minor)"),
        ("Answer: billing, because of the charge", "billing"),
        ("Label: billing", "billing"),
        ("It is about billing.\nAnswer: refunds", None),
        ("Answer: billing or C", None),
        ("Answer: billing (or C)", None),
        ("Answer: billing, C", None),
        ("- billing\n- C", None),
    ],
)
def test_only_one_listed_label_is_an_answer(reply, label):
    assert get_format("label", spec=Task(description=TASK, labels=LABELS).spec).take(reply)[1] == label


def test_classes_come_out_even_and_a_rerun_inherits_them(generate, server):
    server.models["teacher"] = Teacher(0, 0, 0, 0, 0)
    run = generate(TASK, labels="billing, delivery,other", rows=12)
    assert Counter(row["answer"] for row in run.rows) == {"billing": 4, "delivery": 4, "other": 4}
    assert all(label_cue(row["answer"]) in row["question"] for row in run.rows)
    assert "\n\n- billing\n- delivery\n- other\nSay briefly" in run.rows[0]["messages"][0]["content"]
    more = generate(None, rows=15)
    assert more.rows[:12] == run.rows and list(more.summary["task"]["labels"]) == ["billing", "delivery", "other"]
    assert "labels" not in generate(None, format="text", rows=1).summary["task"]


def test_an_input_stays_as_written_and_must_reach_its_label(generate, server, tmp_path):
    ticket = "I can't provide the code in the picture above. Why? How?\nA. <b>x</b>\nB. `a = 1`\nAnswer: me soon\nBye"

    def script(body):
        if is_writing(body):
            return f"Input: {ticket} {body['seed']}\nAnswer: whatever"
        return "It is about money.\nAnswer: billing" if is_answering(body) else None

    server.script = script
    run = generate(TICKETS, rows=2)
    assert all(row["question"].startswith(ticket) and row["answer"] == "billing" for row in run.rows)
    assert set(run.summary["counts"]["dropped"]) == {"misses_key"}
    assert all("whose label" not in user_of(body) for body in server.requests if is_answering(body))
    for layout in ("messages", "alpaca", "csv", "verifiable"):
        to = tmp_path / f"{layout}.{'csv' if layout == 'csv' else 'jsonl'}"
        ds2dspy.export(run, format=layout, to=to)
        assert [item.question for item in load_benchmark(to)] == [row["question"] for row in run.rows]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "label"}, "needs --labels"),
        ({"labels": "one"}, "at least two"),
        ({"labels": "a,,b"}, "empty"),
        ({"labels": "Spam,spam"}, "'Spam' from 'spam'"),
        ({"labels": {"a": 1, "b": 2}}, "texts"),
        ({"labels": "a,b", "documents": ROOT / "data" / "corpus"}, "can't have the format label"),
        ({"labels": "a,b", "format": "number"}, "for the format label"),
    ],
)
def test_bad_labels_cost_nothing(generate, server, options, message):
    with pytest.raises(UserError, match=message):
        generate(TASK, **options)
    assert not server.requests


def test_an_applied_format_is_never_inferred(generate, server):
    server.script = lambda body: "Answer: x, Format: label, Level: basic, Language: English"
    with pytest.raises(UserError, match="no usable answer format"):
        generate(TASK)


def test_macro_f1_weighs_each_label_alike():
    assert macro_f1(["a", "a", "a", None], ["a", "a", "b", "b"]) == pytest.approx((0.8 + 0) / 2)


def test_evaluation_adds_macro_f1(server, tmp_path, capsys):
    out, at = str(tmp_path / "run"), ["--base-url", server.url]
    main(["generate", TASK, "--labels", "yes,no", "--rows", "4", "--out", out, "--model", "teacher", *at])
    (tmp_path / "test.csv").write_text("text,label\nfirst one,Yes\nsecond one,yes\nthird one,yes\nfourth one,no\n")
    server.script = lambda body: "Answer: yes"
    main(["evaluate", out, "--benchmark", str(tmp_path / "test.csv"), "--student", "student", *at])
    assert "Macro F1             42.9% without" in capsys.readouterr().out
    summary = json.loads(next(tmp_path.rglob("evaluation.json")).read_text())
    assert (summary["after"]["value"], summary["chance"]) == (0.75, 0.5)
    (tmp_path / "test.csv").write_text("text,label\nfirst one,perhaps\n")
    with pytest.raises(UserError, match="'perhaps' is not one of the task's labels"):
        ds2dspy.evaluate_dataset(out, benchmark=tmp_path / "test.csv", student="student", base_url=server.url)
