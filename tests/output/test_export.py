import csv
import json
import re
import shutil

import pandas
import pytest

import ds2dspy
from ds2dspy.cli import main
from ds2dspy.errors import UserError
from ds2dspy.files import json_line
from ds2dspy.output.export import writers
from ds2dspy.output.export.layouts import LAYOUTS
from ds2dspy.rows import Row
from tests.evaluate.tiny import TEMPLATE, make_tiny_student
from tests.helpers import is_answering, user_of
from tests.simulator import world
from tests.simulator.server import Server, completion, respond

COLUMNS = {
    "messages": ["messages"],
    "thinking": ["messages"],
    "sharegpt": ["conversations"],
    "alpaca": ["instruction", "input", "output"],
    "preference": ["prompt", "chosen", "rejected"],
    "openai_dpo": ["input", "preferred_output", "non_preferred_output"],
    "sharegpt_dpo": ["conversations", "chosen", "rejected"],
    "verifiable": ["prompt", "answer"],
    "verl": ["data_source", "prompt", "ability", "reward_model", "extra_info"],
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    server = Server()
    options = {"rows": 40, "votes": 5, "model": "teacher", "base_url": server.url}
    yield ds2dspy.generate("gsm8k", out=tmp_path_factory.mktemp("run"), **options)
    server.close()


@pytest.fixture
def run(made, tmp_path):
    return ds2dspy.Run(shutil.copytree(made.folder, tmp_path / "a run"))


@pytest.fixture
def load(tmp_path, monkeypatch):
    import datasets

    # Else datasets and TRL report their use.
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)

    def loaded(result):
        kind = result.files["train"].suffix[1:].removesuffix("l")
        files = {split: str(path) for split, path in result.files.items()}
        return datasets.load_dataset(kind, data_files=files, cache_dir=tmp_path / "cache")

    return loaded


def records(run, format, tmp_path, split="train", **options):
    path = ds2dspy.export(run, format, to=tmp_path / "out.jsonl", **options).files[split]
    return [json.loads(line) for line in path.read_text().splitlines()]


def rewrite(run, rows):
    (run.folder / "dataset.jsonl").write_bytes(b"".join(map(json_line, rows)))


@pytest.mark.parametrize("format", LAYOUTS)
def test_each_format_loads_with_datasets(run, load, tmp_path, format):
    result = ds2dspy.export(run, format, to=tmp_path, validation=0.25)
    splits = load(result)
    assert {name: len(split) for name, split in splits.items()} == result.counts
    assert result.note or result.counts == {"train": 30, "validation": 10}
    if format in COLUMNS:
        assert splits["train"].column_names == COLUMNS[format]
    elif format == "csv":
        assert set(splits["train"]["id"]) < {row["id"] for row in run.rows}
    else:
        assert all(row in run.rows for row in splits["train"])


def test_the_chat_layouts_hold_the_row_s_two_turns(run, tmp_path):
    prompt, response = (turn["content"] for turn in run.rows[0]["messages"])
    assert records(run, "messages", tmp_path)[0] == {"messages": run.rows[0]["messages"]}
    assert records(run, "alpaca", tmp_path)[0] == {"instruction": prompt, "input": "", "output": response}
    turns = records(run, "sharegpt", tmp_path)[0]["conversations"]
    assert turns == [{"from": "human", "value": prompt}, {"from": "gpt", "value": response}]


def test_each_trainer_gets_the_same_pairs_and_answers_in_its_own_layout(run, load, tmp_path):
    trl, openai, factory = (records(run, name, tmp_path)[0] for name in ("preference", "OpenAI-DPO", "sharegpt_dpo"))
    assert list(openai.values()) == [{"messages": trl["prompt"]}, trl["chosen"], trl["rejected"]]
    assert factory == {
        "conversations": [{"from": "human", "value": trl["prompt"][0]["content"]}],
        **{side: {"from": "gpt", "value": trl[side][0]["content"]} for side in ("chosen", "rejected")},
    }
    verl, row = load(ds2dspy.export(run, "verl", to=tmp_path))["train"][0], run.rows[0]
    assert (verl["prompt"], verl["reward_model"]["ground_truth"]) == (row["messages"][:1], row["answer"])
    assert verl["extra_info"] == {"id": row["id"], "format": "number", "options": []}


def test_earlier_turns_reach_every_layout_or_the_row_is_refused(run, tmp_path):
    roles, row = ["developer", "user", "assistant"], run.rows[0]
    rewrite(run, [row | {"messages": [{"role": role, "content": f"By {role}"} for role in roles] + row["messages"]}])
    turns = records(run, "sharegpt", tmp_path)[0]["conversations"]
    assert [turn["from"] for turn in turns] == ["system", "human", "gpt", "human", "gpt"]
    alpaca = records(run, "alpaca", tmp_path)[0]
    assert (alpaca["system"], alpaca["history"]) == ("By developer", [["By user", "By assistant"]])
    assert "By developer" in ds2dspy.export(run, "csv", to=tmp_path).files["train"].read_text()
    rewrite(run, [row | {"messages": [{"role": "tool", "content": "7"}, *row["messages"]]}])
    with pytest.raises(UserError, match=f"{row['id']} has turns that alpaca"):
        records(run, "alpaca", tmp_path)


@pytest.mark.parametrize("to", ["~nobody9/x.jsonl", "loop", "loop/x", "looped", "file/x.jsonl", "x" * 300, "a\0b"])
@pytest.mark.parametrize("format", ["messages", "hub"])
def test_an_odd_path_is_refused(run, tmp_path, monkeypatch, to, format):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    (tmp_path / "looped").mkdir()
    for name in ("loop", "looped/messages.jsonl", "looped/data"):
        (tmp_path / name).symlink_to(tmp_path / name)
    with pytest.raises(UserError, match=to[:4]):
        ds2dspy.export(run, format, to=to)


def test_a_json_file_is_one_array(run, tmp_path):
    ds2dspy.export(run, "alpaca", to=tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == records(run, "alpaca", tmp_path)


def test_the_split_is_seeded_and_the_same_in_every_format(run, tmp_path):
    def held_out(format, key, seed):
        lines = records(run, format, tmp_path, "validation", validation=0.5, seed=seed)
        return {line[key][0]["content"] for line in lines}

    assert held_out("preference", "prompt", 0) < held_out("messages", "messages", 0)
    assert held_out("messages", "messages", 0) == held_out("verifiable", "prompt", 0)
    assert held_out("messages", "messages", 0) != held_out("messages", "messages", 1)


@pytest.mark.parametrize(("task", "options"), [("gsm8k", {}), ("medqa", {"votes": 50}), ("medqa", {"balance": False})])
def test_both_sides_of_a_pair_answered_that_very_prompt(generate, server, tmp_path, task, options):
    run = generate(task, rows=24, draw_all=True, **{"votes": 5} | options)
    said = {
        (user_of(body), json.loads(respond(body).text)["choices"][0]["message"]["content"]) for body in server.requests
    }
    pairs = records(run, "preference", tmp_path)
    assert pairs
    for pair in pairs:
        prompt, chosen, rejected = (pair[side][0]["content"] for side in ("prompt", "chosen", "rejected"))
        assert {(prompt, chosen), (prompt, rejected)} <= said
        assert chosen.splitlines()[-1] != rejected.splitlines()[-1]
        (row,) = (row for row in run.rows if prompt.startswith(row["question"]))
        assert chosen == row["response"]


@pytest.mark.parametrize("odd", [lambda: "I cannot tell.", lambda: completion("Answer: 1", "length")])
def test_a_sample_that_abstains_is_never_rejected(generate, server, tmp_path, odd):
    def script(body):
        if not is_answering(body):
            return None
        return odd() if body["seed"] % 3 == 0 else f"Answer: {world.total(user_of(body))}"

    server.script = script
    run = generate(rows=15, votes=5, draw_all=True)
    assert any(row["votes"] < row["samples"] for row in run.rows)
    with pytest.raises(UserError, match="0 of 15 rows gave a pair"):
        records(run, "preference", tmp_path)
    assert not (tmp_path / "out.jsonl").exists()


def test_the_command_counts_pairs_and_its_remedy_for_choices_works(server, tmp_path, capsys):
    def pairs(*flags):
        model = ["--model", "teacher", "--base-url", server.url]
        assert main(["generate", "medqa", "--rows", "30", "--out", str(tmp_path), *model, *flags]) == 0
        main(["export", str(tmp_path), "--format", "preference", "--to", str(tmp_path / "dpo.jsonl")])
        said = "".join(capsys.readouterr())
        return int(re.search(r"(\d+) of 30 rows gave a pair", said)[1]), said

    none, said = pairs()
    assert pairs(*re.search(r"generate again with (.*)\.", said)[1].split())[0] > 5 > none
    few, said = pairs("--votes", "5", "--fresh")
    assert "another order" in said
    assert pairs(*re.search(r"generate again with (.*)\.", said)[1].split())[0] > few + 5


def test_a_choice_keeps_its_options_for_the_reward_and_prose_has_no_answer_to_verify(generate, tmp_path):
    run = generate("medqa", rows=1)
    assert records(run, "verifiable", tmp_path)[0]["options"] == run.rows[0]["options"]
    with pytest.raises(UserError, match="prose"):
        records(generate(out="prose", format="open", rows=1), "verifiable", tmp_path)


def test_added_columns_survive_though_only_late_rows_have_them(run, load, tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "_BATCH", 7)
    rows = run.rows
    rows[10] |= {"score": 1, "tags": []}
    rows[-1] |= {"score": 0.5, "tags": ["hard"], "=review": {"by": "me"}}
    rewrite(run, rows)
    wanted = [{"score": None, "tags": None, "=review": None} | row for row in rows]
    assert list(load(ds2dspy.export(run, "parquet", to=tmp_path))["train"]) == wanted
    assert list(ds2dspy.Run(run.folder).to_dataset()) == wanted
    with ds2dspy.export(run, "csv", to=tmp_path).files["train"].open(encoding="utf-8-sig", newline="") as file:
        header, *_, last = csv.reader(file)
    assert header == [*(name for name in rows[0] if name != "messages"), "score", "tags", "'=review", "prompt"]
    assert last[-4:-1] == ["0.5", '["hard"]', '{"by":"me"}']


def test_parquet_names_an_added_column_of_two_types(run, tmp_path):
    rewrite(run, [run.rows[0] | {"grade": 1}, run.rows[1] | {"grade": "good"}])
    with pytest.raises(UserError, match="one type for the column 'grade'"):
        ds2dspy.export(run, "parquet", to=tmp_path)


def test_generate_writes_the_columns_of_row_in_their_order(run):
    written = list(json.loads((run.folder / "dataset.jsonl").read_text().splitlines()[0]))
    assert written == [name for name in Row.__annotations__ if name in written]


def test_no_cell_turns_into_a_formula(run, tmp_path):
    risky = ["=1+1", "+1+1", "-1+1", "@SUM(1)", "\t=1", "\r=1", "  =1", "＝1", "-5\n=1"]
    plain = ["-5", "-2.5", "a = 1", 'né, "x"\nnext', "債券"]
    rewrite(run, [run.rows[0] | {"note": text} for text in risky + plain])
    with ds2dspy.export(run, "csv", to=tmp_path).files["train"].open(encoding="utf-8-sig", newline="") as file:
        assert [line["note"] for line in csv.DictReader(file)] == ["'" + text for text in risky] + plain


@pytest.mark.parametrize(
    "name",
    [
        "dataset.jsonl",
        "Samples.jsonl",
        "run.json",
        "replies.sqlite",
        "evaluations/x/y",
        "compile.json",
        "study.journal",
        "scores/x.json",
    ],
)
def test_a_run_s_own_files_are_never_replaced(run, made, tmp_path, name):
    (tmp_path / "link").symlink_to(run.folder)
    for source, to in [(run, run.folder / name), (made, tmp_path / "link" / name)]:
        with pytest.raises(UserError, match="belongs to the run"):
            ds2dspy.export(source, to=to)
    assert ds2dspy.Run(run.folder).rows == made.rows


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "alpacca"}, "Did you mean 'alpaca'"),
        ({"format": "csv"}, "ends in .jsonl"),
        ({"validation": 10}, "use 0.1"),
        ({"push": "someone/rows"}, "--format hub"),
        ({"format": "hub", "public": True}, "--public with --push"),
    ],
)
def test_bad_options_are_refused(run, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        ds2dspy.export(run, to=tmp_path / "out.jsonl", **options)


def test_a_path_that_ends_in_a_slash_is_a_folder(run, tmp_path):
    assert ds2dspy.export(run, "csv", to=f"{tmp_path}/new/").files == {"train": tmp_path / "new" / "csv.csv"}


@pytest.mark.parametrize(
    "damage",
    [
        {"options": None},
        {"options": [1, 2]},
        {"answer": [4]},
        {"votes": "three"},
        {"keywords": "sums"},
        {"messages": [{"role": "USER", "content": "?"}, {"role": "assistant", "content": "!"}]},
    ],
)
def test_a_damaged_line_is_named_and_the_earlier_export_stays(run, tmp_path, damage):
    before = records(run, "messages", tmp_path)
    rewrite(run, [*run.rows, run.rows[0] | damage])
    with pytest.raises(UserError, match=f"line 41, is no row. {next(iter(damage))}"):
        records(run, "messages", tmp_path)
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == len(before)


@pytest.mark.parametrize("format", ["messages", "preference", "verifiable"])
def test_trl_takes_a_step(run, load, tmp_path, format):
    trl = pytest.importorskip("trl")
    seen = []

    def reward(completions, answer, **_):
        seen.extend(answer)
        return [float(place % 2) for place in range(len(completions))]

    short = {"num_generations": 2, "max_completion_length": 4}
    trainer, config, settings, own = {
        "messages": (trl.SFTTrainer, trl.SFTConfig, {}, {}),
        "preference": (trl.DPOTrainer, trl.DPOConfig, {}, {}),
        "verifiable": (trl.GRPOTrainer, trl.GRPOConfig, short, {"reward_funcs": reward}),
    }[format]
    settings |= {"max_steps": 1, "per_device_train_batch_size": 2, "use_cpu": True, "bf16": False}
    training = trainer(
        make_tiny_student(tmp_path / "tiny", TEMPLATE),
        args=config(tmp_path / "trained", save_strategy="no", report_to="none", **settings),
        train_dataset=load(ds2dspy.export(run, format, to=tmp_path))["train"],
        **own,
    )
    before = training.model.lm_head.weight.clone()
    training.train()
    assert not training.model.lm_head.weight.equal(before)
    assert format != "verifiable" or seen[0] in {row["answer"] for row in run.rows}


def test_a_row_saved_in_another_encoding_is_named(run, tmp_path):
    with (run.folder / "dataset.jsonl").open("ab") as file:
        file.write(json.dumps(run.rows[0] | {"question": "Café?"}, ensure_ascii=False).encode("cp1252"))
    with pytest.raises(UserError, match="line 41, is not JSON in UTF-8"):
        records(run, "messages", tmp_path)


def test_a_system_turn_and_no_instruction(run, tmp_path):
    row, command = run.rows[0], ["export", str(run.folder), "--to", str(tmp_path / "rows.jsonl")]
    assert main([*command, "--system", "Be {kind}.", "--no-instruction"]) == 0
    turns = json.loads((tmp_path / "rows.jsonl").read_text().splitlines()[0])["messages"]
    assert [turn["content"] for turn in turns] == ["Be {kind}.", row["question"], row["response"]]
    for format in LAYOUTS.keys() - {"hub"}:
        path = ds2dspy.export(run, format, to=f"{tmp_path}/all/", system="Be kind.", instruction=False).files["train"]
        text = str(pandas.read_parquet(path).to_dict()) if path.suffix == ".parquet" else path.read_text()
        assert "Be kind." in text and instruction_of(row)[:12] not in text, format


def instruction_of(row):
    return row["messages"][0]["content"].rpartition("\n\n")[2]


def test_only_an_instruction_is_left_out(run, tmp_path):
    def row(id, question, *turns, options=()):
        roles = ["system", "user"][-len(turns) :]
        messages = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=True)]
        reply = {"role": "assistant", "content": "Answer: 1"}
        return {"id": id, "messages": [*messages, reply], "question": question, "options": options, "answer": "1"}

    rows = [
        row("plain", "Uno.\n\n¿Dos?", "Uno.\n\n¿Dos?\n\nRazona."),
        row("bare", "Uno.\n\n¿Tres?", "Uno.\n\n¿Tres?"),
        row("choice", "¿Cuál?", "¿Cuál?\n\nA. 1\nB. 2", options=["1", "2"]),
        row("reworded", "¿Seis?", "Sé breve.", "Oye: ¿Seis?\n\nRazona."),
        row("hinted", "¿Ocho?", "Oye: ¿Ocho?\n\nEs par."),
    ]
    (run.folder / "dataset.jsonl").write_bytes(b"".join(map(json_line, rows)))
    lines = records(run, "alpaca", tmp_path, system="Hola.", instruction=False)
    asked = ["Uno.\n\n¿Dos?", "Uno.\n\n¿Tres?", "¿Cuál?\n\nA. 1\nB. 2", "Oye: ¿Seis?", "Oye: ¿Ocho?\n\nEs par."]
    assert [line["instruction"] for line in lines] == asked and lines[3]["system"] == "Hola.\n\nSé breve."
