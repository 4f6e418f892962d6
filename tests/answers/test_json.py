import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ds2dspy
from ds2dspy.answers import get_format, vote
from ds2dspy.errors import UserError
from tests.conftest import ROOT
from tests.helpers import is_writing, user_of

TASK = "Extract the orders from emails"
SCHEMA = {"type": "object", "properties": {"kg": {"$ref": "#/$defs/kg"}}, "required": ["kg"]}
SCHEMA |= {"$defs": {"kg": {"type": "number"}}}
FORMAT = get_format("json", spec=json.dumps(SCHEMA))


def test_objects_agree_by_what_they_hold():
    voted = vote(['Sure:\n```json\n{"a": 70, "b": [1]}\n```', '{"b": [1.0], "a": 70.0}', '{"a": 71}'], "json")
    assert (voted.count, voted.response) == (2, '{"a": 70, "b": [1]}')
    for a, b in [("1", "true"), ("1", '"1"'), ("[1, 2]", "[2, 1]"), (10**20, 10**20 + 1)]:
        assert not FORMAT.same(f'{{"kg": {a}}}', f'{{"kg": {b}}}')


@pytest.mark.parametrize(
    "reply",
    ['{"kg": "70"}', "{}", '{"kg": NaN}', '{"a": {"kg": 1},', '{"kg": 1, "a": "\\ud800"}', '{"a":' * 9000, "70"],
    ids=lambda reply: reply[:20],
)
def test_what_does_not_fit_abstains(reply):
    assert FORMAT.take(reply)[1] is None


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(["```", "{", '"}', "\n", "Answer: ", "I cannot help", "é", "\\"])).map("".join))
def test_any_text_in_an_object_stays(text):
    written = json.dumps({"kg": 1, "note": text}, ensure_ascii=False)
    assert FORMAT.take(f"Here it is: {written} Done.") == (written, written, None)


def test_the_writer_is_asked_for_each_listed_value(generate, server):
    fields = {"kind": {"enum": ["crème", 7, None]}, "paid": {"type": "boolean"}, "note": {"type": "string"}}
    generate(TASK, schema={"type": "object", "properties": fields, "required": ["kind", "paid"]}, rows=40)
    outlines = [user_of(body).rpartition("gap: ")[2] for body in server.requests if is_writing(body)]
    asked = [json.loads(outline.replace("<string>", '""')) for outline in outlines]
    assert {(one["kind"], one["paid"]) for one in asked} == {(k, p) for k in ("crème", 7, None) for p in (True, False)}
    assert {one.get("note") for one in asked} == {"", None}


def test_a_run_outlives_its_schema_file_and_is_evaluated(generate, server, tmp_path):
    for name in ("orders.toml", "orders.schema.json"):
        shutil.copy(ROOT / "data" / name, tmp_path)
    run = generate(tmp_path / "orders.toml")
    (tmp_path / "orders.schema.json").unlink()
    rows = generate(None, rows=12).rows
    assert rows[:10] == run.rows[:10] and len(rows) == 12
    for row in rows:
        assert json.loads(row["messages"][1]["content"]).keys() == {"customer", "item", "quantity", "express"}
        assert '"additionalProperties":false' in row["messages"][0]["content"]
    gold = {"customer": "Ann", "item": "pen", "quantity": 2, "express": False}
    lines = [{"text": f"Ann wants {n} pens", "output": gold | {"quantity": n}} for n in (2, 3)]
    (tmp_path / "test.jsonl").write_text("\n".join(map(json.dumps, lines)))
    server.script = lambda body: json.dumps(gold | {"quantity": 2.0}, sort_keys=True)
    scored = ds2dspy.evaluate_dataset(run, benchmark=tmp_path / "test.jsonl", student="student", base_url=server.url)
    assert scored.summary["after"]["value"] == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{'type': 'object'}", "not valid JSON"),
        ('{"type": "array"}', "describe an object"),
        ('{"name": "Ann"}', "no JSON Schema"),
        ('{"properties": {"a": {"type": "text"}}}', r"at \$.properties.a.type"),
        ('{"properties": {"a": {"$ref": "#/$defs/a"}}}', "leads to nothing"),
        ('{"properties": {"a": {"$ref": "URL/chat/completions"}}}', "nothing is fetched"),
        ('{"$ref": "#"}', "only to itself"),
    ],
)
def test_a_bad_schema_costs_nothing(generate, server, tmp_path, text, message):
    (tmp_path / "schema.json").write_text(text.replace("URL", server.url))
    with pytest.raises(UserError, match=message):
        generate(TASK, schema=tmp_path / "schema.json")
    assert not server.requests
