import copy
import random
from concurrent.futures import ThreadPoolExecutor

import bm25s
import numpy as np
import pytest

from ds2dspy.corpus import index, open_corpus
from ds2dspy.corpus.text import terms
from tests.conftest import ROOT
from tests.corpus.helpers import jsonl, texts, write


def corpus_of(*documents):
    return open_corpus([write("documents.jsonl", jsonl({"text": text} for text in documents))])


def test_ranking_equals_that_of_an_index_built_by_bm25s(monkeypatch):
    monkeypatch.setattr(index, "BATCH", 70)
    rng = random.Random(0)
    vocabulary, weights = [f"w{rank}" for rank in range(400)], [1 / (rank + 1) for rank in range(400)]
    documents = [" ".join(rng.choices(vocabulary, weights, k=rng.randint(8, 90))) for _ in range(300)]
    ours, theirs = corpus_of(*documents), bm25s.BM25()
    theirs.index([terms(text) for text in documents], show_progress=False)
    for _ in range(30):
        query = rng.choices(vocabulary, weights, k=4)
        scores = theirs.get_scores(query)
        found = [scores[documents.index(text)] for text in texts(ours, " ".join(query), 10)]
        assert found == pytest.approx(np.sort(scores[scores > 0])[::-1][:10], rel=1e-5)


@pytest.mark.parametrize(("k", "count"), [(5, 2), (1, 1), (0, 0)])
def test_k_is_only_an_upper_limit(k, count):
    assert len(corpus_of("bond yield", "bond price").search("bond", k)) == count


@pytest.mark.parametrize("query", ["zzzz", "the of", "", "\ud800"])
def test_no_passage_without_a_shared_term(query):
    assert corpus_of("", "the bond yield").search(query, 5) == []


def test_ties_keep_the_order_of_the_corpus():
    corpus = corpus_of("foo", "dog", "baz", "quick god", "quick fox")
    assert texts(corpus, "quick") == ["quick god", "quick fox"]
    assert texts(corpus, "quick", 1) == ["quick god"]


def test_a_repeated_passage_is_kept_once():
    assert len(corpus_of("bond yield", "bond  yield", "bond price")) == 2


def test_each_script_and_name_finds_its_passage():
    documents = {
        "C++": "Templates in C++.",
        "c": "Pointers in C.",
        "R": "Data frames in R.",
        "p/e": "The P/E ratio.",
        "net_present_value": "Net present values.",
        "久期": "债券久期衡量利率风险。",
        "税": "所得税按年计算。",
        "インフレ": "インフレで物がたかくなる。",
        "ดอกเบี้ย": "อัตราดอกเบี้ยสูงขึ้น",
    }
    corpus = corpus_of(*documents.values())
    assert {query: texts(corpus, query) for query in documents} == {query: [text] for query, text in documents.items()}


def test_copies_and_threads_share_the_quickstart_corpus():
    corpus = open_corpus([ROOT / "data" / "corpus"])
    assert copy.deepcopy({"corpus": corpus})["corpus"] is corpus
    assert corpus.search("coupon and maturity", 1)[0].source == "corpus/bonds.md"
    queries = ["compound interest", "inflation", "ratio", "dividend"] * 20
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda query: texts(corpus, query), queries)) == [texts(corpus, q) for q in queries]
