"""Converted models against transformers, on tiny random models of each family."""

import json

import gguf
import numpy as np
import pytest

from ds2dspy.errors import UserError
from ds2dspy.lm.embedded.architecture import describe
from ds2dspy.lm.embedded.convert import convert
from ds2dspy.lm.embedded.q4k import quantize_q4k
from ds2dspy.lm.embedded.templates import SMOLLM3, template_for
from ds2dspy.records import no_progress
from tests.benchmarks.embedded import post, prompt_ids
from tests.lm.test_embedded import model_folder, running

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "What's 1234 + {{ 5 }}?"},
    {"role": "assistant", "content": "1239"},
    {"role": "user", "content": "Et ça, 多少?"},
]
PLAIN_CHAT = "Be brief.\n\nUser: What's 1234 + {{ 5 }}?\n\nAssistant: 1239\n\nUser: Et ça, 多少?\n\nAssistant:"


def tiny_model(folder, family, template=None, **settings):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder())
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    (folder / "tokenizer.json").write_bytes((model_folder() / "tokenizer.json").read_bytes())
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    tokens = {"vocab_size": len(tokenizer) + 8, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
    config = transformers.AutoConfig.for_model(family, num_hidden_layers=4, **sizes | tokens | settings)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for weight in model.parameters():  # large enough for attention, biases and norms to matter
        weight += torch.randn_like(weight) * 0.15
    model.save_pretrained(folder, max_shard_size="10MB")
    return model, tokenizer


@pytest.mark.parametrize(
    ("family", "settings"),
    [("llama", {"rope_parameters": LLAMA3_ROPE}), ("smollm3", {}), ("qwen2", {}), ("qwen3", {"head_dim": 32})],
)
def test_a_base_model_gives_the_probabilities_of_transformers(tmp_path, family, settings):
    model, tokenizer = tiny_model(tmp_path, family, **settings)
    convert(tmp_path, tmp_path / "m.gguf", no_progress, gguf.GGMLQuantizationType.F32)
    with running(tmp_path / "m.gguf") as address:
        ids = prompt_ids(address, CHAT)
        reply = post(address, "/completion", prompt=ids, n_predict=1, n_probs=20, temperature=0)
    assert ids == tokenizer(PLAIN_CHAT)["input_ids"]
    assert "\nUser:" in reply["generation_settings"]["stop"]
    expected = model(pytest.importorskip("torch").tensor([ids])).logits[0, -1].log_softmax(0)
    ours = reply["completion_probabilities"][0]["top_logprobs"]
    assert [top["logprob"] for top in ours] == pytest.approx(expected[[top["id"] for top in ours]].tolist(), abs=0.05)


def test_llama_cpp_runs_our_q4k(tmp_path):
    model, _ = tiny_model(tmp_path, "smollm3", hidden_size=256, intermediate_size=256, tie_word_embeddings=False)
    kind = gguf.GGMLQuantizationType.Q4_K
    for weight in model.model.layers.parameters():
        if weight.ndim == 2:
            weight *= 0.2  # softer attention, or rounding alone would reorder the tokens
    model.save_pretrained(tmp_path, max_shard_size="10MB")
    convert(tmp_path, tmp_path / "m.gguf", no_progress, kind)
    with running(tmp_path / "m.gguf") as address:
        reply = post(address, "/completion", prompt=[5, 600, 7000], n_predict=1, n_probs=5, temperature=0)
    expected = model(pytest.importorskip("torch").tensor([[5, 600, 7000]])).logits[0, -1].topk(50).indices.tolist()
    assert {top["id"] for top in reply["completion_probabilities"][0]["top_logprobs"]} <= set(expected)


def test_a_dated_template_is_frozen_and_thinking_is_off(tmp_path):
    template = (
        "{{ strftime_now('%d %b %Y') }}{% for m in messages %}|{{ m.content }}{% endfor %}"
        "{% if enable_thinking is defined and not enable_thinking %}|off{% endif %}"
    )
    tiny_model(tmp_path, "llama", template)
    with running(tmp_path) as address:
        assert post(address, "/apply-template", messages=CHAT[3:])["prompt"] == "26 Jul 2024|Et ça, 多少?|off"


def test_smollm3_gets_its_short_template(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "smollm3")
    writer.add_chat_template('{% if "/system_override" in system_message %}{% endif %}')
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert template_for(tmp_path / "m.gguf") == SMOLLM3


def test_q4k_is_read_back_closer_than_q4_0():
    weights = np.random.default_rng(0).normal(0, 0.02, (64, 512)).astype(np.float32)
    weights[0], weights[1], weights[2], weights[3] = 0, 0.5, -0.5, abs(weights[3])
    kinds = gguf.GGMLQuantizationType
    error = gguf.dequantize(quantize_q4k(weights), kinds.Q4_K) - weights
    assert abs(error).max() < 0.01
    assert error.std() < 0.9 * (gguf.dequantize(gguf.quantize(weights, kinds.Q4_0), kinds.Q4_0) - weights).std()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "gemma3"}, "architecture is gemma3"),
        ({"model_type": "qwen2", "rope_scaling": {"type": "yarn"}}, "yarn"),
        ({"model_type": "llama", "quantization_config": {"bits": 4}}, "already quantised"),
        ({"model_type": "llama"}, "tokeniser"),
        ("not an object", "damaged"),
    ],
)
def test_what_cannot_be_converted_points_to_gguf(tmp_path, config, cause):
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "tokenizer.json").write_text('{"pre_tokenizer": {"type": "Metaspace"}}')
    with pytest.raises(UserError, match=f"{cause}.*Pass a GGUF"):
        describe(tmp_path)
