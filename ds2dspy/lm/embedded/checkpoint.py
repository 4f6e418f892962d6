"""A safetensors model's folder: whether it can be converted, its settings, and its weights."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from ds2dspy.errors import UserError

FAMILIES = ("llama", "smollm3", "qwen2", "qwen3", "granite")
SMALL_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model.safetensors.index.json",
)
ROWS_AT_ONCE = 64  # of a matrix that is being quantised: few enough to stay in the processor's cache

# llama.cpp has its ways of splitting text built in, by name. Any other would give the model the wrong tokens.
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPLITTERS = {
    ("ByteLevel",): "gpt-2",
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

    @property
    def parameters(self) -> int:
        """In the matrices, which is nearly all."""
        config = self.config
        attention = 2 * self.head_size * (config["num_attention_heads"] + config["num_key_value_heads"])
        layers = config["num_hidden_layers"] * (attention + 3 * config["intermediate_size"])
        return config["hidden_size"] * (layers + config["vocab_size"] * (1 if config.get("tie_word_embeddings") else 2))

    @property
    def cached_values(self) -> int:
        """How many numbers attention keeps for each token."""
        return 2 * self.config["num_hidden_layers"] * self.config["num_key_value_heads"] * self.head_size

    def rope_divisors(self) -> np.ndarray:
        """What each rotary frequency is divided by. Llama 3 leaves short waves alone, and slows long ones."""
        rope = self.rope
        if "low_freq_factor" not in rope:
            return np.ones(self.head_size // 2, np.float32)
        turns = rope["original_max_position_embeddings"] * self.rope_frequencies() / (2 * np.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        return (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32)

    def rope_frequencies(self) -> np.ndarray:
        return self.rope["rope_theta"] ** -(np.arange(0, self.head_size, 2) / self.head_size)


@dataclass(frozen=True, slots=True)
class Weight:
    """Where a tensor is stored."""

    file: Path
    name: str
    shape: tuple[int, ...]

    def read(self) -> np.ndarray:
        with safe_open(self.file, "numpy") as file:  # opened anew, so that the pages read are let go
            if file.get_slice(self.name).get_dtype() == "BF16":
                import ml_dtypes  # noqa: F401  (teaches numpy bfloat16, which takes too long for every start)
            return file.get_tensor(self.name)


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
    splitting = tokenizer.get("pre_tokenizer") or {}
    steps = splitting.get("pretokenizers", [splitting])
    splitter = SPLITTERS.get(tuple(step.get("pattern", {}).get("Regex", step.get("type")) for step in steps))
    if splitter is None:
        raise cannot_convert("its tokeniser is not that of SmolLM, Llama 3, Qwen or Granite")
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    config["num_key_value_heads"] = config.get("num_key_value_heads") or config["num_attention_heads"]
    return Architecture(family, config, rope, head_size, tokenizer, splitter)


def list_weights(folder: Path) -> dict[str, Weight]:
    """By their names in transformers."""
    index = folder / "model.safetensors.index.json"
    files = set(read_json(index)["weight_map"].values()) if index.exists() else {"model.safetensors"}
    weights = {}
    for path in sorted(folder / name for name in files):
        try:
            with safe_open(path, "numpy") as file:
                for name in file.keys():  # noqa: SIM118
                    weights[name] = Weight(path, name, tuple(file.get_slice(name).get_shape()))
        except (FileNotFoundError, SafetensorError) as error:
            raise cannot_convert(f"{path} is missing or damaged") from error
    # Old checkpoints store the rotary frequencies, which both engines work out.
    return {name: weight for name, weight in weights.items() if not name.endswith("inv_freq")}
