import pytest

from ds2dspy import UserError
from ds2dspy.task import PRESETS, Task, load_task


def test_presets_in_any_case():
    assert load_task("GSM8K") == PRESETS["gsm8k"] and len(PRESETS) == 7


def test_a_description_in_a_script_without_spaces():
    assert load_task("债券定价问题").description == "债券定价问题"


def test_a_task_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "my task.toml"
    path.write_bytes('\ufeffDescription = """\r\nДоходность\r\nоблигаций"""\r\nformat = "Yes/No/Maybe"\r\n'.encode())
    assert load_task(str(path)) == Task(description="Доходность\nоблигаций", format="yes_no_maybe")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"descripton = 'Bonds'", "Did you mean 'description'"),
        (b"format = 'choice'", "description: Field required"),
        (b"description = 'Bonds'\nformat = 'mcq'", "format: Input should be 'choice'"),
        (b"description: Bonds", "not valid TOML"),
        ("description = 'Bonds'".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_wrong_task_file_names_its_fault(tmp_path, text, message):
    (tmp_path / "task.toml").write_bytes(text)
    with pytest.raises(UserError, match=message):
        load_task(tmp_path / "task.toml")
