"""A benchmark's errors advise --format, so each command that scores one must heed it."""

import json

import pytest

from ds2dspy.cli import main


@pytest.mark.parametrize("command", ["evaluate", "compile", "study"])
def test_format_settles_a_file_whose_answers_are_letters(command, generate, server, tmp_path, capsys):
    path, recipe, out = tmp_path / "vitamins.jsonl", tmp_path / "recipe.toml", ["--out", tmp_path / "out"]
    lines = [{"question": f"Which vitamin is in bottle {n}?", "answer": "ACDE"[n % 4]} for n in range(8)]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    recipe.write_text("task = 'gsm8k'\n[[arms]]\nname = 'zero-shot'\nshots = 0")
    if command == "evaluate":
        own = [generate(rows=2, format="text").folder, "--benchmark", path]
    elif command == "compile":
        own = ["gsm8k", *out, "--dev", path, "--model", "teacher", "--prompts", "none", "--trials", 1]
        own += ["--trial-rows", 2, "--rows", 2]
    else:
        own = [recipe, *out, "--benchmark", path, "--model", "teacher"]
    arguments = [command, *map(str, own), "--student", "student", "--base-url", server.url]
    assert main(arguments) == 2
    assert "give --format text" in capsys.readouterr().err
    assert main([*arguments, "--format", "text"]) == 0
