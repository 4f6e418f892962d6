"""Every word that is sent is in the program file, and the task decides which are."""

import json
import re
from collections import Counter

import pytest

from ds2dspy import DS2Instruct
from ds2dspy.program_file import ProgramFile
from tests.conftest import ROOT
from tests.helpers import is_answering, is_checking, is_writing, system_of, user_of


def test_the_shipped_defaults_are_the_programs():
    """After changing a prompt: `python -m tests.test_prompts`."""
    assert ProgramFile.load(ROOT / "signatures" / "default.json").prompts == DS2Instruct().prompts


@pytest.mark.parametrize("task", ["gsm8k", "pubmedqa", "Multiple-choice sums", "Explain how things add up"])
def test_each_text_of_a_program_file_is_what_is_sent(generate, server, tmp_path, task):
    defaults = DS2Instruct().prompts
    (tmp_path / "marked.json").write_text(json.dumps({"prompts": {name: f"{one}¶" for name, one in defaults.items()}}))
    assert generate(task, program=tmp_path / "marked.json", rows=6).rows
    sent = "\n".join(message["content"] for body in server.requests for message in body["messages"])
    texts = [text.partition("\n")[2] if name.startswith("example.") else text for name, text in defaults.items()]
    for text in sorted(texts, key=len, reverse=True):
        sent = sent.replace(f"{text}¶", "")
    assert "¶" not in sent.replace("no¶", "")  # an example's answer is also what it was asked for
    system_words = re.findall(r"[a-z]{4,}", re.sub(r"(?m)^(Task: .*|[A-Z][a-z ]+:)", "", "\n".join(
        line for line in sent.splitlines() if any(line in system_of(body) for body in server.requests)
    )))  # fmt: skip
    verdicts = "sound unanswerable contradictory given away task several right none"
    assert set(system_words) <= {"nglish", *verdicts.split()}


def test_the_instruction_is_in_the_tasks_language(generate, server):
    drawn = iter(['Razona y termina con "Respuesta:".', spanish := 'Razona brevemente y termina con "Answer:".'])

    def script(body):
        if "Reply with the translation" in system_of(body):
            return next(drawn)
        if is_writing(body):
            return "Pregunta: Marta tiene 3 libros y compra otros 4. ¿Cuántos tiene ahora?\nRespuesta: 7"
        return "Sumamos los libros que tiene.\nAnswer: 7" if is_answering(body) else None

    server.script = script
    run = generate(rows=1, language="es")
    assert run.rows[0]["messages"][0]["content"].endswith(f"ahora?\n\n{spanish}")
    assert generate(rows=1, max_calls=0).rows == run.rows


def test_the_difficulty_is_inferred_unless_given(generate):
    assert generate("Sums for graduate students", rows=1).task.difficulty == "advanced"
    task = {"description": "Sums for graduate students", "difficulty": "Basic"}
    assert "Reason briefly" in generate(task, rows=1).rows[0]["messages"][0]["content"]


def test_word_problems_get_scenes_and_pairs_are_related(generate, server):
    listed = "\n".join(
        f"{n}. {kind} {name}" for n, (kind, name) in enumerate(zip(["red", "blue"] * 5, "abcdefghij", strict=True), 1)
    )
    server.script = lambda body: listed if "list of keywords" in system_of(body) else None
    run = generate(rows=30, depth=0, pair_share=1)
    assert all(len({keyword.split()[0] for keyword in row["keywords"]}) == 1 for row in run.rows)
    scenes = Counter(re.search("Scene: (.*)", user_of(body))[1] for body in server.requests if is_writing(body))
    assert len(scenes) > 12


def test_the_writer_reads_the_task_after_its_keywords(generate, server):
    generate("Sums on tiny numbers", rows=2)
    body = next(filter(is_writing, server.requests))
    assert user_of(body).endswith("\nTask: Sums on tiny numbers") and "tiny" not in json.dumps(body["messages"][:-1])


@pytest.mark.parametrize(
    ("question", "key", "reason"),
    [
        ("Insulin controls blood sugar. What is this hormone called?", "insulin", "gives_away_answer"),
        ("What follows a vaccination?", "The person may not get severely ill later", "no_key"),
        ("Which lowers blood sugar: insulin or glucagon?", "Insulin", "misses_key"),
        (
            "The pancreas makes insulin, as many studies have shown. " * 4 + "What does it make?",
            "insulin",
            "misses_key",
        ),
    ],
)
def test_no_vote_is_paid_for_a_phrase_that_is_given_away_or_long(generate, server, question, key, reason):
    first = iter([f"Fact: It is so.\nQuestion: {question}\nAnswer: {key}"])
    server.script = lambda body: next(first, None) if is_writing(body) else None
    run = generate({"description": "Sums", "format": "text"}, rows=1)
    (dropped,) = [line for line in run.lines("dropped") if line["question"] == question]
    assert dropped["reason"] == reason and bool(dropped["samples"]) == (reason == "misses_key")


def test_the_papers_plain_method(generate, server):
    run = generate(program=ROOT / "signatures" / "paper.json")
    assert {row["samples"] for row in run.rows} == {5} and not any(map(is_checking, server.requests))
    writing = [body for body in server.requests if is_writing(body)]
    assert all("Bloom level: " in user_of(body) and "Scene" not in user_of(body) for body in writing)
    assert not any("Answer:" in system_of(body) for body in writing)


if __name__ == "__main__":
    text = json.dumps({"format_version": 1, "prompts": DS2Instruct().prompts}, indent=2, ensure_ascii=False)
    (ROOT / "signatures" / "default.json").write_text(text + "\n")
