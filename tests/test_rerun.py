"""Finished rows stay, the user's decisions hold, and a rerun takes what it is not told from its folder."""

import json
import shutil
from pathlib import Path

import dspy
import pandas
import pytest

import ds2dspy
from ds2dspy import UserError, signatures
from ds2dspy.cli import main
from ds2dspy.optimize.baselines import SelfInstruct
from tests.conftest import ROOT
from tests.helpers import dataset_bytes, is_answering, is_writing, system_of
from tests.optimize.compiling import compile_here


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def released():
    return ds2dspy.Run(shutil.copytree(ROOT / "tests" / "released" / "v1" / "run", "run"))


@pytest.fixture
def new_release(monkeypatch):
    """Call it, and every request differs: in its default prompt, and in the code that lays it out."""

    def upgrade():
        for signature in (signatures.SeedKeywords, signatures.GenerateBloomInstruction, signatures.AnswerWithVote):
            monkeypatch.setattr(signature, "__doc__", f"{signature.instructions} Take care.")
        monkeypatch.setattr("ds2dspy.lm.ask.seed_of", lambda *parts: ds2dspy.seeds.seed_of("new", *parts))

    return upgrade


def save(path, lines):
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in lines))


def questions(run):
    return [row["question"] for row in run.rows]


def paid(run):
    return run.summary["this_command"]["calls"]


def edited(row, response="Count them. Answer: 7"):
    turns = [row["messages"][0], {"role": "assistant", "content": response}]
    return row | {"messages": turns, "response": response, "answer": "7", "checked": True}


@pytest.mark.parametrize("task", ["gsm8k", "cfa"])
def test_a_run_in_steps_is_the_run_at_once(generate, task):
    generate(task, rows=15)
    assert generate(task, rows=60, max_calls=70).stopped
    steps, once = generate(task, rows=None), generate(task, rows=60, out="once")
    for name in ("dataset", "dropped", "samples", "keywords"):
        assert list(steps.lines(name)) == list(once.lines(name))
    assert all(steps.summary[name] == once.summary[name] for name in ("counts", "usage", "usage_by_stage"))
    assert not (steps.folder / "earlier").exists()


def test_deleted_rows_stay_out_and_edited_ones_stay_edited(generate):
    rows = generate(rows=60).rows
    mine = [edited(rows[0]), *rows[50:]]
    save("run/dataset.jsonl", mine)
    more = generate(rows=20)
    assert more.rows[:11] == mine and len(more.rows) == 20
    assert more.summary["counts"]["dropped"]["rejected"] == 49
    rebuilt = generate(rows=20, tau=0.5)
    assert rebuilt.rows[0] == mine[0]
    assert not {row["question"] for row in rows[1:50]} & {*questions(more), *questions(rebuilt)}


def test_a_row_that_is_pasted_back_stays(generate):
    rows = generate().rows
    save("run/dataset.jsonl", rows[1:])
    save("run/dataset.jsonl", [rows[0], *generate().rows])
    run = generate(rows=12)
    assert run.rows[:10] == rows and "rejected" not in run.summary["counts"]["dropped"]


def test_decisions_are_an_input_and_the_last_counts(generate):
    rows = generate().rows
    reject = {"id": rows[3]["id"], "keep": False, "why": "unclear", "by": "a script"}
    save("run/decisions.jsonl", [reject])
    run = generate()
    assert run.rows[:9] == rows[:3] + rows[4:] and len(run.rows) == 10
    assert [line["id"] for line in run.lines("dropped") if line["reason"] == "rejected"] == [reject["id"]]
    save("run/decisions.jsonl", [reject, reject | {"keep": True}])
    assert generate(rows=11).rows[-1] == rows[3]


@pytest.mark.parametrize("name", ["decisions", "dataset", "samples"])
def test_a_bad_line_is_named_before_any_call(generate, server, name):
    before = dataset_bytes(generate())
    with Path(f"run/{name}.jsonl").open("a") as file:
        file.write("{}\n")
    server.requests.clear()
    with pytest.raises(UserError, match=rf"{name}\.jsonl, line \d+, is no"):
        generate(rows=20)
    assert not server.requests
    if name != "decisions":
        assert dataset_bytes(generate(fresh=True)) == before


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text("")])
def test_a_dataset_that_is_gone_is_written_again(generate, lose):
    before = dataset_bytes(generate())
    lose(Path("run/dataset.jsonl"))
    again = generate()
    assert dataset_bytes(again) == before and paid(again) == 0


@pytest.mark.parametrize("stopped", [False, True])
def test_a_new_release_keeps_the_rows(generate, new_release, stopped):
    old = generate(rows=30, max_calls=100 if stopped else None).rows
    new_release()
    run = generate(rows=len(old) + 10)
    assert run.rows[: len(old)] == old and len(set(questions(run))) == len(old) + 10
    assert paid(run) < 75 and not (run.folder / "earlier").exists()


def test_a_released_run_keeps_its_rows_and_deletions_when_the_requests_change(generate, server, released, new_release):
    save("run/dataset.jsonl", released.rows[2:])
    run = generate(rows=25)
    assert run.rows[:18] == released.rows[2:] and not set(questions(released)[:2]) & set(questions(run))
    assert run.summary["usage"]["calls"] == released.summary["usage"]["calls"] + paid(run)
    new_release()
    server.requests.clear()
    more = generate(rows=35)
    assert more.rows[:25] == run.rows and len(more.rows) == 35
    sent = json.dumps(server.requests)
    assert not any(question in sent for question in questions(run))
    assert sent.count("Layout: ") == more.summary["counts"]["candidates"] - run.summary["counts"]["candidates"]


def test_an_edited_corpus_keeps_the_rows(generate, server):
    corpus = shutil.copytree(ROOT / "data" / "corpus", "corpus")
    first = generate(rows=300, corpus=corpus)
    rows = first.rows
    save("run/dataset.jsonl", rows[:-20])
    page = Path("corpus/arithmetic.md")
    page.write_text(page.read_text().replace("\n", " basics\n", 1))
    assert paid(generate(rows=280, corpus="./corpus/")) == 0
    server.requests.clear()
    more = generate(rows=290)
    assert more.rows[:280] == rows[:280] and not more.stopped and paid(more) < paid(first) / 10
    assert not set(questions(first)[280:]) & set(questions(more))


def test_forgotten_flags_come_from_the_folder(generate, server, monkeypatch):
    shutil.copytree(ROOT / "data" / "corpus", "corpus")
    Path("program.json").write_text(json.dumps({"settings": {"votes": 1}, "prompts": {"AnswerWithVote": "Be kind."}}))
    flags = {"corpus": "corpus", "program": "program.json", "votes": 3, "seed": 4, "format": "math", "price": (1, 2)}
    first, once = generate(rows=7, **flags), generate(rows=12, out="once", **flags)
    assert paid(generate(rows=None, program="program.json")) == 0
    monkeypatch.chdir("corpus")
    assert main(["generate", "--out", "../run", "--base-url", server.url, "--rows", "12"]) == 0
    run = ds2dspy.Run(first.folder)
    assert run.rows == once.rows and run.summary["usage"] == once.summary["usage"]
    assert generate(fresh=True).rows == generate(out="plain").rows


def test_a_rerun_sends_nothing_to_a_model_that_it_was_not_told_of(generate):
    generate(model="teacher")
    with pytest.raises(UserError, match=r"written by 'teacher'.*--base-url"):
        ds2dspy.generate("gsm8k", out="run", rows=20)


def test_a_changed_lm_is_a_changed_setting(server):
    for temperature in (0.3, 0.7):
        lm = dspy.LM("hosted_vllm/teacher", api_base=server.url, temperature=temperature)
        assert ds2dspy.generate("gsm8k", rows=2, lm=lm, out="run").summary["settings"]["temperature"] == temperature
    assert Path("run/earlier/1").exists()


@pytest.mark.parametrize("lose_the_file", [False, True])
def test_an_exclusion_holds(generate, lose_the_file):
    rows = generate(rows=30).rows
    save("test.jsonl", [{"question": row["question"], "answer": row["answer"]} for row in rows[10:]])
    generate(rows=5, exclude="test.jsonl", out="other")
    if lose_the_file:
        Path("test.jsonl").unlink()
    assert not {row["question"] for row in rows[10:]} & set(questions(generate(rows=30, out="other", tau=0.5)))


def test_a_new_exclusion_takes_rows_out_and_leaves_the_rest(generate):
    rows = generate().rows
    save("test.jsonl", [{"question": rows[0]["question"], "answer": "1"}])
    run = generate(exclude="test.jsonl")
    assert run.rows[:9] == rows[1:] and run.summary["counts"]["dropped"]["benchmark_overlap"] == 1


def test_a_run_that_was_killed_is_known_to_its_rerun(generate):
    def kill(status):
        if status.step == "rows" and not Path("killed").exists():
            Path("killed").mkdir()
            shutil.copy("run/run.json", "killed")

    whole = generate(rows=7, seed=3, watch=kill)
    assert generate(rows=None, out="killed").rows == whole.rows


def test_a_compiled_folder_uses_its_program(tmp_path, generate, server):
    path = compile_here(tmp_path, out="run").program
    saved = json.loads(path.read_text())
    saved["prompts"]["GenerateBloomInstruction"] = "Write kindly."
    path.write_text(json.dumps(saved))
    for rows in (3, 6):
        server.requests.clear()
        run = generate(rows=rows)
        assert {system_of(body).partition("\n")[0][:13] for body in filter(is_writing, server.requests)} == {
            "Write kindly."
        }
    assert run.summary["settings"] == saved["settings"] and run.summary["carried"]["lines"]["dataset"] == 3


def test_a_plain_module_keeps_its_rows_and_another_must_be_given_again(generate, server, new_release):
    module = ds2dspy.DS2Instruct("gsm8k")
    module.voter.answer.demos = [dspy.Example(question="One and one?", response="Answer: 2")]
    rows = generate(program=module, rows=3).rows
    generate(program=SelfInstruct("gsm8k"), rows=3, out="baseline")
    new_release()
    server.requests.clear()
    assert generate(rows=5).rows[:3] == rows
    assert next(filter(is_answering, server.requests))["messages"][1]["content"] == "One and one?"
    with pytest.raises(UserError, match="Pass that as program="):
        generate(rows=5, out="baseline")


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:100])])
def test_a_damaged_run_json_is_mended(generate, damage):
    before = dataset_bytes(generate(rows=20, seed=5))
    damage(Path("run/run.json"))
    run = generate(rows=20)
    assert dataset_bytes(run) == before and paid(run) == 0


def test_a_released_run_that_lost_its_run_json_has_its_rows_backed_up(generate, released):
    before = dataset_bytes(released)
    Path("run/run.json").unlink()
    assert len(generate(rows=20).rows) == 20
    assert before in map(Path.read_bytes, Path("run/earlier").glob("*/dataset.jsonl"))


def test_a_backup_that_is_put_back_is_no_verdict(generate):
    first, second = generate(), generate(seed=1).rows
    shutil.copytree("run/earlier/1", "run", dirs_exist_ok=True)
    assert generate().summary["settings"] == first.summary["settings"]
    again = generate(seed=1)
    assert again.rows == second and paid(again) == 0


def test_an_edit_lets_no_excluded_question_in(generate):
    first, *rest = generate().rows
    question = "Ann has three pens and buys four more at the market on Monday. How many pens has she now?"
    save("run/dataset.jsonl", [json.loads(json.dumps(first).replace(first["question"], question)), *rest])
    save("test.jsonl", [{"question": question}])
    assert question not in questions(generate(exclude="test.jsonl")) + questions(generate(draw_all=True))


def test_exclusions_outlast_a_preview_and_a_fresh_start_that_failed(generate, server):
    test = questions(generate(out="other"))
    save("test.jsonl", [{"question": question} for question in test])
    ds2dspy.preview("gsm8k", out="run", sample=1, model="teacher", base_url=server.url, exclude="test.jsonl")
    assert not set(test) & set(questions(generate(rows=2)))
    with pytest.raises(ds2dspy.Stopped):
        generate(fresh=True, seed=4, max_calls=1)
    assert not set(test) & set(questions(generate(rows=10)))


def test_edits_outlast_a_changed_setting(generate, caplog):
    rows = generate(rows=20).rows
    mine = [*map(edited, rows[:3]), *rows[3:]]
    save("run/dataset.jsonl", mine)
    assert generate(rows=20, max_tokens=2048).rows == mine
    generate(rows=2, seed=1)
    assert "3 rows that you edited did not come up again" in caplog.text


def test_a_dataset_saved_by_pandas_goes_on(generate):
    rows = generate().rows
    pandas.read_json("run/dataset.jsonl", lines=True)[2:].to_json("run/dataset.jsonl", orient="records", lines=True)
    assert [json.loads(line) for line in dataset_bytes(generate()).splitlines()][:8] == rows[2:]


def test_edits_made_during_a_run_hold(generate):
    rows = generate().rows
    mine, left = [edited(rows[0]), *rows[3:]], [True]

    def edit(status):
        if status.step == "rows" and left and left.pop():
            save("run/dataset.jsonl", mine)

    run = generate(rows=15, watch=edit)
    assert run.rows[:8] == mine and len(run.rows) == 15 and rows[1] not in run.rows


def test_a_compile_takes_the_corpus_of_its_folder(tmp_path, generate):
    corpus = generate(rows=3, corpus=ROOT / "data" / "corpus").summary["corpus"]
    assert compile_here(tmp_path, out="run").run.summary["corpus"] == corpus
