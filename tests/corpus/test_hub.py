"""Hub datasets through the real `datasets`, from local folders in their layout."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import datasets
import pandas as pd
import pytest
import zstandard
from huggingface_hub import constants

from ds2dspy.corpus import open_corpus
from ds2dspy.errors import UserError
from tests.corpus.helpers import jsonl, texts, write

CARD = """---
configs:
- {config_name: 20231101.en, data_files: [{split: train, path: 20231101.en/train-*}]}
- {config_name: 20231101.de, data_files: [{split: train, path: 20231101.de/train-*}]}
---
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")


def sources(corpus, query):
    return [passage.source for passage in corpus.search(query, 50)]


def test_pile_takes_the_papers_five_subsets():
    subsets = ["ArXiv", "Pile-CC", "FreeLaw", "StackExchange", "Enron Emails", "Wikipedia (en)", "Github"]
    rows = jsonl({"text": f"bond {row}", "meta": {"pile_set_name": name}} for row, name in enumerate(subsets))
    write("monology/pile-uncopyrighted/train/00.jsonl.zst", zstandard.compress(rows.encode()))
    assert sources(open_corpus(["pile"]), "bond") == [f"pile/{subsets[row]}, row {row + 1}" for row in (0, 2, 3, 5, 6)]


def test_wikipedia_by_config_and_up_to_a_size():
    write("wikimedia/wikipedia/README.md", CARD)
    for language in ("en", "de"):
        rows = [{"title": f"{language} {row}", "text": f"bond {row} ".ljust(500, "x")} for row in range(10)]
        write(f"wikimedia/wikipedia/20231101.{language}/train-00000-of-00001.parquet", pd.DataFrame(rows).to_parquet())
    assert len(open_corpus(["wikipedia"])) == 10
    assert sources(open_corpus(["wikipedia@1KB"]), "bond") == ["wikipedia: en 0", "wikipedia: en 1"]
    assert sources(open_corpus(["hf:wikimedia/wikipedia:20231101.de"]), "7") == ["wikipedia: de 7"]
    with pytest.raises(UserError, match=r"20231101\.de"):  # the message lists the configs
        open_corpus(["hf:wikimedia/wikipedia"])


def test_a_local_dataset_mixes_with_files_and_is_read_again_when_it_changes():
    write("a.md", "bond yield")
    for text in ("bond price", "bond risk"):
        write("books/test.jsonl", jsonl([{"content": text}]))
        assert texts(open_corpus(["a.md", "hf:books"]), "bond") == ["bond yield", text]


def test_a_stream_that_breaks_leaves_no_index(indexes):
    write("books/train-0.jsonl", jsonl([{"text": "bond"}]))
    write("books/train-1.jsonl", '{"text": "cut')
    with pytest.raises(UserError, match="Could not read the corpus 'books'"):
        open_corpus(["hf:books"])
    assert not list(indexes.glob("*/"))


@pytest.mark.parametrize("status", [404, 503])
def test_an_unknown_name_or_an_outage_takes_one_request(monkeypatch, status):
    requests = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        with pytest.raises(UserError, match="no such file or folder"):
            open_corpus(["notes/finance"])
        server.shutdown()
    assert [path for path in requests if "datasets" in path] == ["/api/datasets/notes/finance"]
