"""Which models can be converted, and what llama.cpp must be told of them. Reads no weights."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ds2dspy.errors import UserError

FAMILIES = ("llama", "smollm3", "qwen2", "qwen3")

# llama.cpp has its ways of splitting text built in, by name. Any other would give the model the wrong tokens.
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPLITTERS = {
    ("Digits", "ByteLevel"): "smollm",
    (_WORDS % "{1,3}", "ByteLevel"): "llama-bpe",
    (_WORDS % "", "ByteLevel"): "qwen2",
}


@dataclass(frozen=True, slots=True)
class Architecture:
    """A model's settings, as its folder gives them."""

    family: str
    config: dict[str, Any]
    rope: dict[str, Any]
    head_size: int
    tokenizer: dict[str, Any]
    splitter: str


def cannot_convert(reason: str) -> UserError:
    return UserError(
        f"This model cannot be converted here: {reason}. Pass a GGUF of it instead, "
        "as local:path/to/model.gguf or local:OWNER/NAME-GGUF:Q4_K_M."
    )


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError) as error:
        raise cannot_convert(f"{path} is missing or damaged") from error


def describe(folder: Path) -> Architecture:
    config = read_json(folder / "config.json")
    family = config.get("model_type")
    if family not in FAMILIES:
        raise cannot_convert(f"its architecture is {family}, not one of {', '.join(FAMILIES)}")
    rope = {"rope_theta": config.get("rope_theta", 10000.0)}
    rope |= config.get("rope_parameters") or config.get("rope_scaling") or {}
    scaling = rope.get("rope_type") or rope.get("type") or "default"
    unsupported = {
        "its weights are already quantised": config.get("quantization_config"),
        f"it scales positions by {scaling}": scaling != "default" and (family, scaling) != ("llama", "llama3"),
        "it has sliding-window attention": config.get("use_sliding_window"),
        "its activation is not SiLU": config.get("hidden_act", "silu") != "silu",
        "its layers without positions are not every fourth": any(
            bool(used) != (layer % 4 != 3) for layer, used in enumerate(config.get("no_rope_layers") or [])
        ),
    }
    for reason, found in unsupported.items():
        if found:
            raise cannot_convert(reason)

    tokenizer = read_json(folder / "tokenizer.json")
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    splitter = SPLITTERS.get(tuple(step.get("pattern", {}).get("Regex", step["type"]) for step in steps))
    if splitter is None:
        raise cannot_convert("its tokeniser is not that of SmolLM, Llama 3 or Qwen")
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    config["num_key_value_heads"] = config.get("num_key_value_heads") or config["num_attention_heads"]
    return Architecture(family, config, rope, head_size, tokenizer, splitter)
