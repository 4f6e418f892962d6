"""Small models, and calls to the embedded server."""

import json
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.request import Request, urlopen

import psutil
import pytest
from huggingface_hub import snapshot_download

from ds2dspy.lm.embedded import Embedded

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPENVINO, LLAMA_CPP = "OpenVINO int8", "llama.cpp"
needs_openvino = pytest.mark.usefixtures("openvino_first")
ENGINES = [OPENVINO, LLAMA_CPP]


@contextmanager
def preferring(engine):
    """So that both engines are tested on any x86 processor, also where one is too slow to be chosen."""
    if engine == OPENVINO and not find_spec("openvino_genai"):
        pytest.skip("OpenVINO needs an x86 processor")
    with pytest.MonkeyPatch.context() as patch:
        if engine:
            patch.setenv("DS2DSPY_ENGINE", engine.split()[0])
        yield


@contextmanager
def running(model, engine=None):
    server = Embedded(str(model))
    try:
        with preferring(engine):
            address = server.start()
        assert engine in (None, address.engine)
        yield address
    finally:
        server.stop()


@cache
def model_folder():
    try:
        return Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"], etag_timeout=10))
    except OSError:
        pytest.skip(f"needs {MODEL} from the Hugging Face Hub")


def tiny_model(folder, family="llama", template=None, **settings):
    """Saves a random model with SmolLM2's tokeniser."""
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


def children():
    return [child for child in psutil.Process().children() if "ds2dspy.lm.embedded.child" in child.cmdline()]


def post(address, path="/v1/chat/completions", read=json.load, **body):
    headers = {"Authorization": f"Bearer {address.api_key}", "Content-Type": "application/json"}
    with urlopen(Request(address.base_url.removesuffix("/v1") + path, json.dumps(body).encode(), headers)) as reply:
        return read(reply)


def chat(address, messages, **options):
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    return post(address, messages=messages, **{"model": "any", "temperature": 0, "max_tokens": 12} | options)


def ask(address, messages, **options):
    return chat(address, messages, **options)["choices"][0]["message"]["content"]


def tokens_of(reply):
    """The ids and log-probabilities of a reply that was asked for with `logprobs`."""
    tokens = reply["choices"][0]["logprobs"]["content"]
    return [token["id"] for token in tokens], [token["logprob"] for token in tokens]
