import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from ds2dspy.corpus import open_corpus
from ds2dspy.errors import UserError
from tests.corpus.helpers import texts, write


def builds(source):
    steps = []
    open_corpus([source], lambda *step: steps.append(step))
    return bool(steps)


def test_an_index_is_built_once_however_the_path_is_spelt():
    folder = write("notes/a.md", "bond").parent
    assert [builds("notes"), builds("./notes/"), builds(folder.resolve())] == [True, False, False]


def test_a_change_replaces_the_index_and_an_open_one_still_works(indexes):
    path = write("notes/a.md", "bond")
    old, stat = open_corpus(["notes"]), path.stat()
    write(path, "cash")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert texts(open_corpus(["notes"]), "bond cash") == ["cash"]
    write("notes/b.md", "gold")
    assert len(open_corpus(["notes"])) == 2
    path.unlink()
    assert texts(open_corpus(["notes"]), "cash gold") == ["gold"]
    assert texts(old, "bond") == ["bond"]
    assert len(list(indexes.glob("*/"))) == 1


def test_indexes_long_unused_or_of_removed_sources_go(indexes):
    open_corpus([write("unused.md", "bond")])
    os.utime(next(indexes.glob("*/index.json")), (0, 0))
    open_corpus([removed := write("removed.md", "bond")])
    open_corpus([write("kept.md", "bond")])
    removed.unlink()
    open_corpus([write("new.md", "bond")])
    assert len(list(indexes.glob("*/"))) == 2
    assert not builds("kept.md")


@pytest.mark.parametrize("name", ["index.json", "data"])
def test_a_torn_index_is_built_again(indexes, name):
    open_corpus([write("a.md", "bond")])
    next(indexes.glob(f"*/{name}")).write_bytes(b"{")
    assert texts(open_corpus(["a.md"]), "bond") == ["bond"]


def test_an_interrupted_build_leaves_nothing(indexes):
    def interrupt(step, done, total):
        if done == 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        open_corpus([write("a.md", "bond")], interrupt)
    assert not list(indexes.glob("*/"))


def test_of_several_at_once_only_one_builds():
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(builds, [write("a.md", "bond")] * 4)) == 1


def test_a_cache_that_cannot_be_written_is_explained(monkeypatch):
    monkeypatch.setenv("DS2DSPY_CACHE", str(write("a.md", "bond")))
    with pytest.raises(UserError, match="DS2DSPY_CACHE"):
        open_corpus(["a.md"])
