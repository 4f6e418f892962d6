import asyncio
import json
import shutil
import sqlite3

import pytest

import ds2dspy
from ds2dspy.answers import database, get_format
from ds2dspy.errors import UserError
from ds2dspy.records import Question
from tests.conftest import ROOT
from tests.helpers import is_answering, is_writing

TASK = "Queries on the orders of a shop"
ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT {} FROM n, products"


@pytest.fixture
def shop(tmp_path):
    (folder := tmp_path / "my data #1").mkdir()
    return shutil.copy(ROOT / "data" / "shop.sqlite", folder / "shop?.sqlite")


def asked(shop, question="Which products are there?"):
    return get_format("sql", spec=str(shop)).on(question)


def test_queries_agree_when_their_results_do(shop):
    same = asked(shop).same
    assert same("SELECT name, price FROM products", "select p.price * 1.0 AS x, p.name from products p order by 1;")
    assert same("SELECT count(*) FROM products", "SELECT sum(0.1) * 10 FROM products")
    assert not same("SELECT category FROM products", "SELECT DISTINCT category FROM products")
    assert not same("SELECT id, price FROM products", "SELECT 13 - id, price FROM products")


@pytest.mark.parametrize(
    ("question", "counts"),
    [
        ("List the products, sorted by price.", True),
        ("List the products from cheapest to dearest.", True),
        ("List the products in order of price.", True),
        ("List the products, most expensive first.", True),
        ("Which products were in an order?", False),
        ("Which products were ordered by customers?", False),
        ("Which products were ordered by Ana?", False),
    ],
)
def test_order_counts_only_if_it_is_asked_for(shop, question, counts):
    query = "SELECT name FROM products ORDER BY price"
    assert asked(shop, question).same(query, f"{query} DESC") != counts


@pytest.mark.parametrize(
    ("query", "fault"),
    [
        ("SELECT nope FROM products", "failed_to_run"),
        ("SELECT name FROM products WHERE price < 0", "empty_result"),
        ("SELECT count(*), sum(price) FROM products WHERE price < 0", "empty_result"),
        ("SELECT 12", "empty_result"),
        ("SELECT 1 FROM products; DROP TABLE products", "failed_to_run"),
        ("WITH x AS (SELECT 1) DELETE FROM products RETURNING id", "failed_to_run"),
        ("SELECT * FROM pragma_database_list, products", "failed_to_run"),
        ("SELECT load_extension('x') FROM products", "failed_to_run"),
        ("SELECT zeroblob(1e9) FROM products", "failed_to_run"),
        (ENDLESS.format("x"), "failed_to_run"),
        (ENDLESS.format("count(*)"), "failed_to_run"),
    ],
)
def test_errors_and_empty_results_abstain(shop, monkeypatch, query, fault):
    monkeypatch.setattr(database, "MAX_SECONDS", 0.2)
    assert asked(shop).take(f"```sql\n{query}\n```")[1:] == (None, fault)
    assert not asked(shop).same(query, query)


def test_only_reading_is_allowed(shop):
    before, other = shop.read_bytes(), shop.with_name("other")
    for statement in ["DELETE FROM orders", f"ATTACH '{other}' AS o", f"VACUUM INTO '{other}'", "PRAGMA user_version"]:
        assert database.rows_of(str(shop), statement) is None
    assert shop.read_bytes() == before and list(shop.parent.iterdir()) == [shop]


def test_a_slow_query_holds_up_nothing_else(shop, monkeypatch):
    monkeypatch.setattr(database, "MAX_SECONDS", 0.5)

    async def race():
        queries = [ENDLESS.format("count(*)"), "SELECT name FROM products"]
        votes = [asyncio.create_task(asked(shop).agree(Question("Which?"), [one], None)) for one in queries]
        return [await one for one in asyncio.as_completed(votes)]

    assert asyncio.run(race()) == [[{0: ""}], []]


def test_the_vote_runs_the_queries_and_only_the_writer_sees_values(generate, server, shop):
    def script(body):
        if is_writing(body):
            key = f"SELECT name FROM products WHERE price {'<>'[body['seed'] % 2]} 0"
            return f"Question: Which products are in list {body['seed']}?\nAnswer: {key}"
        return f"```sql\nSELECT name FROM products -- {body['seed']}\n```\nIt gives 99." if is_answering(body) else None

    server.script = script
    run = generate(TASK, database=shop, rows=5)
    assert {line["reason"] for line in run.lines("dropped")} == {"empty_result"}
    assert not any(line["samples"] for line in run.lines("dropped"))
    assert all(row["response"] == f"```sql\n{row['answer']}\n```" and row["votes"] == 2 for row in run.rows)
    assert all(("'envelope'" in json.dumps(body)) == is_writing(body) for body in server.requests)
    assert "'stapler'" not in json.dumps(server.requests)


def test_the_keywords_are_the_columns_and_never_run_out(generate, server, shop):
    run = generate(TASK, database=shop, rows=120)
    assert len(run.rows) == 120 and not any("list of keywords" in json.dumps(body) for body in server.requests)
    used = {keyword for row in run.rows for keyword in row["keywords"]}
    assert {"orders.status", "products.price"} < used and all("." in keyword for keyword in used)


def test_a_run_is_extended_exported_and_evaluated(generate, server, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    generate("data/shop.toml", rows=4)
    monkeypatch.chdir(tmp_path)
    run = generate(None, rows=6)
    ds2dspy.export(run, "alpaca", to="out.jsonl", instruction=False)
    lines = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert len(lines) == 6 and all(line["instruction"].endswith("day TEXT);") for line in lines)
    golds = ["SELECT max(id) FROM products", "SELECT count(*) FROM orders", "SELECT id FROM orders WHERE id < 0"]
    (tmp_path / "test.tsv").write_text("question\tanswer\n" + "".join(f"How {n}?\t{q}\n" for n, q in enumerate(golds)))
    server.script = lambda body: "SELECT count(*) FROM products"
    scored = ds2dspy.evaluate_dataset(run, benchmark="test.tsv", student="student", base_url=server.url).summary
    assert (scored["items"], scored["after"]["value"]) == (2, 0.5)


def test_a_bad_database_costs_nothing(generate, server, tmp_path):
    (tmp_path / "text.db").write_text("CREATE TABLE t (x);" * 20)
    sqlite3.connect(tmp_path / "bare.db").execute("CREATE TABLE t (x)").connection.close()
    for name, message in [("none.db", "no file"), ("text.db", "not a database"), ("bare.db", "no rows")]:
        with pytest.raises(UserError, match=message):
            generate(TASK, database=tmp_path / name)
    assert not server.requests and not (tmp_path / "none.db").exists()
