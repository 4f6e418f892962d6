"""Finds a student, and keeps it loaded for every trial of this process."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from ds2dspy.errors import UserError
from ds2dspy.evaluate.finetune.chat import Chat
from ds2dspy.evaluate.finetune.decoding import Request
from ds2dspy.hub import stop_telemetry

stop_telemetry()  # else TRL reports every training run to the Hub

_REMEDY = (
    "Name a causal language model in the Transformers format, by Hub id (such as HuggingFaceTB/SmolLM2-360M) "
    "or by folder, or use the fewshot scorer."
)


@dataclass(frozen=True)
class Student:
    """A base model, which nothing may change, and what it has answered so far."""

    model: Any
    chat: Chat
    untrained_replies: dict[Request, str] = field(default_factory=dict)

    @property
    def context(self) -> int:
        config = self.model.config.get_text_config()
        return getattr(config, "max_position_embeddings", None) or self.chat.tokenizer.model_max_length


@lru_cache(maxsize=1)
def load(name: str, device: str, precision: str) -> Student:
    device = choose_device(device)
    if precision == "auto":
        precision = "bfloat16" if _has_fast_bfloat16(device) else "float32"
    chat = read_chat(name)
    with _reading(name):
        model = AutoModelForCausalLM.from_pretrained(name, dtype=precision, device_map=device, trust_remote_code=False)
    return Student(model.requires_grad_(False).eval(), chat)


def read_chat(name: str) -> Chat:
    """Read all but the weights, and refuse a student that cannot be trained."""
    folder = Path(name)
    if name.lower().endswith("gguf"):
        raise UserError(f"The student {name!r} is a GGUF model, which cannot be trained. {_REMEDY}")
    is_path = folder.exists() or folder.is_absolute() or name.startswith((".", "~"))
    if is_path and not any(any(folder.glob(pattern)) for pattern in ("model*.safetensors", "pytorch_model*")):
        raise UserError(f"The student {name!r} is not a folder with a model's weights. {_REMEDY}")
    with _reading(name):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING or getattr(config, "quantization_config", None):
            raise ValueError("it is quantised, or is not a causal language model")
        tokenizer = AutoTokenizer.from_pretrained(name, clean_up_tokenization_spaces=False, trust_remote_code=False)
        if tokenizer.eos_token_id is None or not tokenizer.encode("text", add_special_tokens=False):
            raise ValueError("it has no tokenizer with an end token")
        stops = None
        with suppress(OSError):  # the file is optional
            stops = GenerationConfig.from_pretrained(name).eos_token_id
        return Chat(tokenizer, [stops] if isinstance(stops, int) else stops or [])


def choose_device(wanted: str) -> str:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return next(device for device in present if present[device])
    if not present[wanted]:
        raise UserError(f"PyTorch finds no {wanted} device. Install a build for it, or set the device to auto.")
    return wanted


def _has_fast_bfloat16(device: str) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Draw no progress bar, and name the student in whatever goes wrong."""
    hook = transformers.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    except Exception as error:  # the Hub, tokenizers, safetensors and Jinja share no base class
        cause = " ".join(str(error).split())[:400].rstrip(".")
        raise UserError(f"The student {name!r} cannot be loaded: {cause}. {_REMEDY}") from error
    finally:
        transformers.logging.set_tqdm_hook(hook)
