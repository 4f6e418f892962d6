from importlib.resources import files

import pytest

pytest.importorskip("trl")

from transformers import AutoTokenizer

from ds2dspy.evaluate.finetune.chat import IGNORED, Chat
from ds2dspy.evaluate.scorer import Example
from tests.evaluate.tiny import TEMPLATE, make_tiny_student


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_tiny_student(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def tokenizer(folder):
    return AutoTokenizer.from_pretrained(folder)


def learned(chat, example):
    return chat.tokenizer.decode([label for label in chat.row(example)["labels"] if label != IGNORED])


def test_a_base_model_gets_the_plain_template(tokenizer):
    turns = zip(["system", "user", "assistant", "user"], ["Be brief.", "1+1?", "2", "2+2?"], strict=True)
    text = Chat(tokenizer).tokenizer.apply_chat_template(
        [{"role": role, "content": content} for role, content in turns], tokenize=False, add_generation_prompt=True
    )
    assert text == "Be brief.\n\nUser: 1+1?\n\nAssistant: 2<|end|>\n\nUser: 2+2?\n\nAssistant:"


def test_a_base_model_keeps_its_opening_token(tokenizer):
    tokenizer.bos_token, tokenizer.add_bos_token = "<|start|>", True
    assert tokenizer.decode(Chat(tokenizer).prompt("Hi")) == "<|start|>User: Hi\n\nAssistant:"


@pytest.mark.parametrize(("template", "text"), [(None, "4"), (TEMPLATE, "4\n\nUser:")], ids=["base", "chat"])
def test_only_a_base_model_is_stopped_at_an_invented_turn(tokenizer, template, text):
    tokenizer.chat_template = template
    chat, reply = Chat(tokenizer), tokenizer.encode(" 4\n\nUser:")
    assert (chat.is_over(reply[:-1]), chat.is_over(reply), chat.text(reply)) == (False, template is None, text)


def test_text_that_spells_a_control_token_stays_text(tokenizer):
    chat, example = Chat(tokenizer), Example("Is <|end|> {{ 1 }}?", "No, <|end|> is a tag.")
    assert chat.end not in chat.prompt(example.prompt)
    assert chat.row(example)["input_ids"].count(chat.end) == 1
    assert learned(chat, example) == " No, <|end|> is a tag.<|end|>"


@pytest.mark.parametrize(
    ("family", "end", "opening"),
    [
        ("qwen2_5", "<|im_end|>", "assistant\n"),
        ("qwen3", "<|im_end|>", "<think>\n\n</think>\n\n"),
        ("llama3", "<|eot_id|>", "assistant<|end_header_id|>\n\n"),
        ("gemma", "<end_of_turn>", "model\n"),
    ],
)
def test_real_templates_end_their_own_way_and_do_not_think(tokenizer, family, end, opening):
    tokenizer.chat_template = (files("trl") / "chat_templates" / f"{family}.jinja").read_text(encoding="utf-8")
    tokenizer.bos_token = "<|start|>"
    tokenizer.add_tokens([end], special_tokens=True)
    end_id, example = tokenizer.convert_tokens_to_ids(end), Example("1+1?", "2")
    instruct, base = Chat(tokenizer, stops=[end_id]), Chat(tokenizer)
    prompt = instruct.prompt(example.prompt)
    assert tokenizer.decode(prompt).endswith(opening)
    assert instruct.row(example)["input_ids"][: len(prompt)] == prompt
    assert (learned(instruct, example), learned(base, example)) == (f"2{end}", "2<|end|>")
    assert base.is_over([end_id])
