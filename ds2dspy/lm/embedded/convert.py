"""Quantise a safetensors model into a GGUF file, a tensor at a time and without torch."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from gguf import GGMLQuantizationType as Quant
from safetensors import SafetensorError, safe_open

from ds2dspy.files import replacing
from ds2dspy.lm.embedded.architecture import Architecture, cannot_convert, describe, read_json
from ds2dspy.lm.embedded.q4k import BLOCK, quantize_q4k
from ds2dspy.records import Progress

FORMAT_VERSION = 1
FOUR_BITS_FROM = 2_000_000_000  # parameters; smaller models lose too much at four bits
ROWS_AT_ONCE = 64  # few enough to stay in the processor's cache


@dataclass(frozen=True, slots=True)
class Tensor:
    """Where a weight is stored."""

    file: Path
    name: str
    shape: tuple[int, ...]


def convert(folder: Path, target: Path, progress: Progress, quant: Quant | None = None) -> None:
    model = describe(folder)
    tensors = _list_tensors(folder, model)
    if quant is None:
        large = sum(math.prod(tensor.shape) for tensor in tensors.values()) >= FOUR_BITS_FROM
        quant = Quant.Q4_K if large else Quant.Q8_0
    kinds = {name: _kind(name, tensor, quant) for name, tensor in tensors.items()}
    extras = {"rope_freqs.weight": _llama3_rope(model)} if "low_freq_factor" in model.rope else {}

    with replacing(target) as file:
        writer = gguf.GGUFWriter(file.name, model.family)
        _add_settings(writer, model)
        _add_vocabulary(writer, model, folder)
        for name, tensor in tensors.items():
            size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kinds[name]))
            writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, kinds[name])
        for name, values in extras.items():
            writer.add_tensor_info(name, values.shape, values.dtype, values.nbytes)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, (name, tensor) in enumerate(tensors.items(), 1):
            writer.write_tensor_data(_quantised(tensor, kinds[name], model))
            progress("Converting the model", done, len(tensors))
        for values in extras.values():
            writer.write_tensor_data(values)
        writer.close()


def _list_tensors(folder: Path, model: Architecture) -> dict[str, Tensor]:
    """The weights under llama.cpp's names."""
    index = folder / "model.safetensors.index.json"
    files = set(read_json(index)["weight_map"].values()) if index.exists() else {"model.safetensors"}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[model.family.upper()], model.config["num_hidden_layers"])
    tensors = {}
    for path in sorted(folder / name for name in files):
        try:
            with safe_open(path, "numpy") as weights:
                shapes = {key: tuple(weights.get_slice(key).get_shape()) for key in weights.keys()}  # noqa: SIM118
        except (FileNotFoundError, SafetensorError) as error:
            raise cannot_convert(f"{path} is missing or damaged") from error
        for key, shape in shapes.items():
            if name := names.get_name(key, try_suffixes=(".weight", ".bias")):
                tensors[name] = Tensor(path, key, shape)
            elif not key.endswith("inv_freq"):  # old checkpoints store it, and llama.cpp works it out
                raise cannot_convert(f"it has an unknown weight, {key}")
    return tensors


def _kind(name: str, tensor: Tensor, quant: Quant) -> Quant:
    if len(tensor.shape) == 1 or tensor.shape[1] % 32:  # a quantised block is 32 weights of one row
        return Quant.F32
    in_layer = name.startswith("blk.")  # the embedding and the output are worth eight bits
    return Quant.Q8_0 if quant == Quant.Q4_K and (not in_layer or tensor.shape[1] % BLOCK) else quant


def _quantised(tensor: Tensor, kind: Quant, model: Architecture) -> np.ndarray:
    with safe_open(tensor.file, "numpy") as weights:  # opened anew, so that the pages read are let go
        values = weights.get_tensor(tensor.name)
    if model.family in ("llama", "smollm3") and tensor.name.split(".")[-2] in ("q_proj", "k_proj"):
        # transformers keeps each head's rotary pairs in two halves, and llama.cpp side by side
        values = values.reshape(-1, 2, model.head_size // 2, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)
    chunks = np.split(values, range(ROWS_AT_ONCE, len(values), ROWS_AT_ONCE))
    quantize = quantize_q4k if kind == Quant.Q4_K else partial(gguf.quantize, qtype=kind)
    return np.concatenate([quantize(chunk.astype(np.float32)) for chunk in chunks])


def _llama3_rope(model: Architecture) -> np.ndarray:
    """What Llama 3 divides each rotary frequency by: nothing for short waves, `factor` for long ones."""
    rope = model.rope
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, model.head_size, 2) / model.head_size)
    turns = rope["original_max_position_embeddings"] / wavelengths
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32)


def _add_settings(writer: gguf.GGUFWriter, model: Architecture) -> None:
    config = model.config
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(model.head_size)
    writer.add_value_length(model.head_size)
    writer.add_rope_dimension_count(model.head_size)
    writer.add_rope_freq_base(model.rope["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)


def _add_vocabulary(writer: gguf.GGUFWriter, model: Architecture, folder: Path) -> None:
    known = {number: (text, gguf.TokenType.NORMAL) for text, number in model.tokenizer["model"]["vocab"].items()}
    for token in model.tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        known[token["id"]] = (token["content"], kind)
    size = model.config["vocab_size"]
    tokens = [known.get(number, (f"[PAD{number}]", gguf.TokenType.UNUSED)) for number in range(size)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(model.splitter)
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=size)
    special.add_special_token.setdefault("bos", False)  # or llama.cpp adds one for every Llama 3 splitter
    special.add_to_gguf(writer, quiet=True)
