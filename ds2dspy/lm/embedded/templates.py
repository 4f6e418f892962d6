"""The chat template that a model is served with."""

import mmap
import re
import struct
from pathlib import Path

from ds2dspy.errors import UserError

# For base models, which have no template. No end token closes a turn: to them it starts an unrelated document, and
# they would ignore the demonstrations before it.
PLAIN = (
    "{% for m in messages %}"
    "{% if m.role == 'system' %}{{ m.content + '\\n\\n' }}"
    "{% elif m.role == 'user' %}{{ 'User: ' + m.content + '\\n\\n' }}"
    "{% else %}{{ 'Assistant: ' + m.content + '\\n\\n' }}{% endif %}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ 'Assistant:' }}{% endif %}"
)
PLAIN_STOPS = ["\nUser:", "\nAssistant:"]

# What SmolLM3's own template gives under "/system_override /no_think": no dated preamble and no thinking.
_REPLY = "<|im_start|>assistant\\n<think>\\n\\n</think>\\n"
SMOLLM3 = (
    "{% if messages[0].role != 'system' %}{{ '<|im_start|>system\\n<|im_end|>\\n' }}{% endif %}"
    "{% for m in messages %}"
    "{% if m.role == 'assistant' %}{{ '" + _REPLY + "' }}{% else %}{{ '<|im_start|>' + m.role + '\\n' }}{% endif %}"
    "{{ m.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '" + _REPLY + "' }}{% endif %}"
)

# The server reads "<|im_end|>" inside a message as the end of the turn. A zero-width space keeps it text.
AS_TEXT = (
    "{% set plain = namespace(messages=[]) %}{% for m in messages %}"
    "{% set text = (m.content or '') | string | replace('<|', '<\u200b|') %}"
    "{% set plain.messages = plain.messages + [{'role': m.role, 'content': text}] %}"
    "{% endfor %}{% set messages = plain.messages %}"
)

HEADER_BYTES = 64 << 20  # several times the largest vocabulary


def template_for(path: Path) -> str:
    """The model's own template with its clock stopped, so that a reply never depends on the day."""
    own = _stored_template(path)
    if "/system_override" in own:
        return SMOLLM3
    return re.sub(r"strftime_now\([^()]*\)", "'26 Jul 2024'", own) or PLAIN


def _stored_template(path: Path) -> str:
    # gguf's reader takes seconds over the vocabulary, so look for the one entry: its key, then type 8, a string
    key = b"tokenizer.chat_template"
    entry = struct.pack(f"<Q{len(key)}sI", len(key), key, 8)
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise UserError(f"{path} is not a GGUF file. Pass one, or the folder of a safetensors model.")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if (start := data.find(entry, 0, HEADER_BYTES)) < 0:
                return ""
        file.seek(start + len(entry))
        return file.read(int.from_bytes(file.read(8), "little")).decode()
