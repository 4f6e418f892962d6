"""The named benchmarks, through the real `datasets`, which takes a local folder of the same name for a Hub id."""

import json
from collections import Counter
from pathlib import Path

import datasets
import pytest

from ds2dspy.errors import UserError
from ds2dspy.evaluate.benchmarks import BENCHMARKS, load_benchmark
from ds2dspy.records import Item


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def publish(id, configs=("default",), **splits):
    Path(id).mkdir(parents=True)
    for split, rows in splits.items():
        datasets.Dataset.from_list(rows).to_parquet(f"{id}/{split}.parquet")
    files = [{"split": split, "path": f"{split}.parquet"} for split in splits]
    card = json.dumps([{"config_name": config, "data_files": files} for config in configs])
    Path(id, "README.md").write_text(f"---\nconfigs: {card}\n---\n")


def test_gsm8k_splits_never_share_a_question():
    def row(question, answer):
        return {"question": question, "answer": f"So 2 * 3 = <<2*3=6>>6.\n#### {answer}"}

    publish(
        "openai/gsm8k", ["main"], train=[row("New?", 1), row("asked  TWICE?", 2)], test=[row("Asked twice?", "1,200")]
    )
    assert load_benchmark("gsm8k") == [Item("Asked twice?", "1200", "number")]
    assert load_benchmark("GSM8K", split="dev") == [Item("New?", "1", "number")]
    assert load_benchmark("gsm8k:dev", split="test") == [Item("New?", "1", "number")]
    assert len(load_benchmark("gsm8k:all")) == 3


def test_math_reports_and_leaves_out_a_solution_without_an_answer(caplog):
    publish("HuggingFaceH4/MATH-500", test=[{"problem": "Half?", "solution": "...", "answer": r"\frac12", "level": 1}])
    train = [
        {"problem": "Root?", "solution": r"It is $\boxed{\sqrt{2}}$."},
        {"problem": "Proof?", "solution": "This one is left to the reader."},
    ]
    publish("EleutherAI/hendrycks_math", BENCHMARKS["math"].dev.configs, train=train)
    assert load_benchmark("math") == [Item("Half?", r"\frac12", "math")]
    assert load_benchmark("math:dev") == [Item("Root?", r"\sqrt{2}", "math")] * 7
    assert "number_theory row 2 has the answer" in caplog.text


def test_medqa_counts_its_label_from_zero():
    def row(question):
        return {"id": "x", "sent1": question, "sent2": "", "label": 1} | {f"ending{n}": f"drug {n}" for n in range(4)}

    publish("GBaker/MedQA-USMLE-4-options-hf", validation=[row("Dev?")], test=[row("Test?")])
    options = ["drug 0", "drug 1", "drug 2", "drug 3"]
    assert load_benchmark("medqa:all") == [Item(question, "B", "choice", options) for question in ("Dev?", "Test?")]


def test_logiqa_has_its_context():
    def row(query):
        return {"context": "All owls fly.", "query": query, "options": ["w", "x", "y", "z"], "correct_option": 2}

    publish("lucasmccabe/logiqa", validation=[row("Dev?")], test=[row("Test?")])
    assert load_benchmark("logiqa:dev") == [Item("All owls fly.\n\nDev?", "C", "choice", ["w", "x", "y", "z"])]


def test_cfa_has_its_options_taken_out_of_the_text():
    texts = [f"Q:Which yields {n}%?,CHOICES: A: Bond A.,B: Bond B, at 1,000.,C: Bond C." for n in range(8)]
    rows = [{"query": f"Choose.\n{t}", "text": t, "choices": ["A", "B", "C"], "answer": "C", "gold": 2} for t in texts]
    publish("TheFinAI/flare-cfa", test=rows)
    dev, test = load_benchmark("cfa:dev"), load_benchmark("cfa")
    assert (len(dev), len(test)) == (2, 6)
    assert sorted(dev + test, key=lambda item: item.question) == [
        Item(f"Which yields {n}%?", "C", "choice", ["Bond A.", "Bond B, at 1,000.", "Bond C."]) for n in range(8)
    ]


def test_gpqa_is_shuffled_the_same_each_time_and_keeps_its_brackets():
    wrong = {f"Incorrect Answer {n}": text for n, text in enumerate(["[0, 1]", "[0, 2]", "[2, 3]"], 1)}
    rows = [{"Question": f"Range {n}?", "Correct Answer": "[1, 2]\n", "Explanation": "x"} | wrong for n in range(40)]
    publish("Idavidrein/gpqa", ["gpqa_main"], train=rows)
    items = load_benchmark("gpqa")
    assert items == load_benchmark("gpqa")
    assert {item.answer for item in items} == set("ABCD")
    assert {item.options["ABCD".index(item.answer)] for item in items} == {"[1, 2]"}
    assert {tuple(sorted(item.options)) for item in items} == {("[0, 1]", "[0, 2]", "[1, 2]", "[2, 3]")}


def test_pubmedqa_test_is_the_official_test_set(shared_data):
    folder = shared_data / "benchmarks" / "pubmedqa"
    rows = [
        {
            "pubid": int(id),
            "question": row["QUESTION"],
            "context": {"contexts": row["CONTEXTS"], "labels": row["LABELS"]},
            "long_answer": row["LONG_ANSWER"],
            "final_decision": row["final_decision"],
        }
        for id, row in json.loads((folder / "ori_pqal.json").read_bytes()).items()
    ]
    publish("qiaojin/PubMedQA", ["pqa_labeled"], train=rows)
    assert load_benchmark("pubmedqa") == load_benchmark(folder / "test_ground_truth.json")
    assert Counter(item.answer for item in load_benchmark("pubmedqa:dev")) == {"yes": 276, "no": 169, "maybe": 55}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("gsm8k", "openai/gsm8k.*Check the connection.*downloaded copy"),
        ("gpqa", "gated.*datasets/Idavidrein/gpqa.*hf auth login"),
        ("gsm8k:train", "dev, test, all"),
        ("gsm9k", "no file or folder 'gsm9k'.*gsm8k"),
        ("", "no file or folder"),
    ],
)
def test_what_cannot_be_loaded_says_why(source, message):
    with pytest.raises(UserError, match=message):
        load_benchmark(source)
