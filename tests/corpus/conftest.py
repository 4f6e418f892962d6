import pytest


@pytest.fixture(autouse=True)
def indexes(tmp_path, monkeypatch):
    """Each test works in an empty folder, with a cache of its own."""
    monkeypatch.setenv("DS2DSPY_CACHE", str(tmp_path / "cache"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "cache" / "indexes"
