"""Compile and study read their recipes alike."""

import pytest

from ds2dspy.optimize.compile.options import read_options
from ds2dspy.optimize.study.recipe import Recipe


@pytest.fixture(params=["compile", "study"])
def read(request, tmp_path):
    """Gives what holds the generator's options, the task and the student's options."""

    def load(text, **flags):
        path = tmp_path / "recipe.toml"
        if request.param == "compile":
            path.write_text(text)
            return (read_options(path, flags),) * 3
        path.write_text(f"{text}\nbenchmark = 'gsm8k'\nvote_samples = 1")
        recipe = Recipe.load(path, flags)
        return recipe, recipe.tasks[0], recipe.students[0]

    return load


def test_a_folder_turns_no_name_into_a_path(read, tmp_path):
    for name in ("gsm8k", "my-model"):
        (tmp_path / name).mkdir()
    options, subject, student = read("task = 'gsm8k'\nmodel = 'my-model'\nstudent = 'my-model'")
    assert (subject.task, options.model, student.student) == ("gsm8k", "my-model", "my-model")


def test_files_and_models_are_found_beside_the_recipe(read, tmp_path):
    (tmp_path / "tiny").mkdir()
    for name in ("task.toml", "model.gguf", "tiny/config.json"):
        (tmp_path / name).touch()
    options, subject, student = read("Task = 'task.toml'\nmodel = 'local:./model.gguf'\nstudent = 'tiny'")
    assert (subject.task, student.student) == (str(tmp_path / "task.toml"), str(tmp_path / "tiny"))
    assert options.model == f"local:{tmp_path / 'model.gguf'}"


def test_a_training_flag_keeps_the_rest_of_the_table(read):
    text = "task = 'gsm8k'\nscorer = 'finetune'\ntraining = { epochs = 3, rank = 32 }"
    *_, student = read(text, training={"epochs": "2"})
    assert (student.training.epochs, student.training.rank) == (2, 32)


def test_an_embedded_model_replaces_the_recipes_server(read):
    options, *_ = read("task = 'gsm8k'\nmodel = 'big'\nbase_url = 'http://localhost:8000/v1'", model="local:a/b")
    assert (options.model, options.base_url) == ("local:a/b", None)
