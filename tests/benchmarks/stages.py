"""Single stages on a real model: `python -m tests.benchmarks.stages check FOLDER` and `... formats`.

`check` gives what the check catches and loses on labelled questions. FOLDER has JSONL files with `question` and
`sound`, and perhaps `options` and the writer's answer. `formats` gives how often a description's format is inferred.
"""

import argparse
import json
from pathlib import Path

from ds2dspy.answers import get_format
from ds2dspy.lm.loop import run_sync, together
from ds2dspy.lm.usage import metered
from ds2dspy.records import Question
from ds2dspy.seeds import sample_of
from ds2dspy.session import open_session
from ds2dspy.settings import DEFAULT_MODEL, Options
from ds2dspy.task import Task

DESCRIPTIONS = {
    "Licensing exam items for real-estate agents": "choice",
    "Pick the right option: English grammar for learners": "choice",
    "Questions à choix multiples sur le code de la route": "choice",
    "Mock tests for a cloud computing certificate": "choice",
    "Money problems about shopping and saving for third graders": "number",
    "Compute a child's dose of a medicine from their weight": "number",
    "Chemistry exercises that ask for a mass or a concentration": "number",
    "Textaufgaben zu Flächen und Umfang für die Grundschule": "number",
    "Differentiate and integrate elementary functions": "math",
    "Find the eigenvalues and inverses of small matrices": "math",
    "Simplify trigonometric expressions to a closed form": "math",
    "Does a contract clause allow early termination?": "yes_no_maybe",
    "Decide if a claim is supported by a short abstract": "yes_no_maybe",
    "Given a recipe, is the dish vegan?": "yes_no_maybe",
    "Sports trivia: champions, venues and years": "text",
    "Name the bird from its looks and its song": "text",
    "Domande brevi su pittori e città del Rinascimento": "text",
    "Tips for first-time dog owners": "open",
    "Explain the causes of historical events": "open",
    "Polite replies to guests' complaints at a hotel": "open",
}
"""None of these was seen while the prompt was written."""


def formats(session, program, _):
    read = run_sync(together(program.reader.acall(Task(description=one)) for one in DESCRIPTIONS))
    for one in read:
        task = one.task
        print(DESCRIPTIONS[task.description], task.format, task.difficulty, task.language, task.description, sep="\t")
        if task.language != "English":
            print("\t", task.instruction)
    print(sum(DESCRIPTIONS[one.task.description] == one.task.format for one in read), "of", len(read), "are right")


def check(session, program, given):
    for path in sorted(given.folder.glob("*.jsonl")):
        lines = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
        format = "choice" if lines[0].get("options") else "number"
        task = Task(description="Exam questions" if format == "choice" else "Maths problems", format=format)
        for sound in (False, True):
            drawn = sample_of([line for line in lines if line["sound"] == sound], given.items, path.name)
            keys = [line.get("original_key") or line.get("writer_answer") for line in drawn]
            asked = [Question(one["question"], one.get("options", []), key=key) for one, key in zip(drawn, keys)]  # noqa: B905
            with metered(usage := {}, "check"):
                checked = run_sync(together(program.checker.acall(task, one) for one in asked))
            free = sum(get_format(format).screen(one).fault == "negative_count" for one in asked)
            print(
                f"{path.stem}: {sum(bool(one.flaw) for one in checked)} of {len(drawn)}",
                f"{'sound lost' if sound else 'flawed caught'}, {usage['check'].tokens // len(drawn)} tokens each;",
                f"{free} have a negative count",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("stage", choices=["check", "formats"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--items", type=int, default=50, help="flawed and sound ones each, from every file")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--base-url")
    parser.add_argument("--out", default="runs/stages")
    given = parser.parse_args()
    options = Options(model=given.model, base_url=given.base_url, timeout=3000)
    with open_session("gsm8k", given.out, options) as session, session.generating():
        globals()[given.stage](session, session.bound(session.program), given)
