"""Batched greedy decoding. Unlike in `generate`, a finished reply leaves its batch."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ds2dspy.errors import UserError
from ds2dspy.evaluate.finetune.chat import Chat
from ds2dspy.evaluate.finetune.settings import Plan
from ds2dspy.records import Progress

log = logging.getLogger(__name__)

_BATCH_ROWS = 64
_BATCH_TOKENS = 32_768
"""Bounds the attention cache: 6 GB for Qwen2.5-14B."""


class Request(NamedTuple):
    """A prompt, and how many tokens its reply may take."""

    ids: tuple[int, ...]
    room: int


def requests(chat: Chat, prompts: Sequence[str], plan: Plan) -> list[Request]:
    """Encode the prompts, and refuse one that leaves no room for a reply."""
    asked = []
    for prompt in prompts:
        ids = chat.prompt(prompt)
        if len(ids) >= plan.max_length:
            raise UserError(
                f"The prompt {prompt[:60]!r} takes {len(ids)} tokens, and prompt and reply may take {plan.max_length}. "
                "Raise max_length, choose a student with a longer context, or remove that item."
            )
        asked.append(Request(tuple(ids), min(plan.max_new_tokens, plan.max_length - len(ids))))
    return asked


def greedy(model: Any, chat: Chat, asked: Sequence[Request], progress: Progress) -> dict[Request, str]:
    """The reply to each distinct request."""
    longest_first = sorted(set(asked), key=lambda request: (-len(request.ids), request))
    replies: dict[Request, str] = {}
    cut_off = 0
    for batch in _batches(longest_first):
        progress("Answering", len(replies), len(longest_first))
        for request, reply in _decode(model, chat, batch):
            replies[request] = chat.text(reply)
            cut_off += not chat.is_over(reply)
            progress("Answering", len(replies), len(longest_first))
    if cut_off:
        log.warning("%d of the student's %d replies had not ended at max_new_tokens.", cut_off, len(replies))
    return replies


def _batches(longest_first: Sequence[Request]) -> Iterator[Sequence[Request]]:
    start = 0
    while start < len(longest_first):
        ids, room = longest_first[start]
        size = max(1, min(_BATCH_ROWS, _BATCH_TOKENS // (len(ids) + room)))
        yield longest_first[start : start + size]
        start += size


@torch.inference_mode()
def _decode(model: Any, chat: Chat, batch: Sequence[Request]) -> Iterator[tuple[Request, list[int]]]:
    width = len(batch[0].ids)
    ids = torch.tensor([(chat.end,) * (width - len(r.ids)) + r.ids for r in batch], device=model.device)
    mask = torch.tensor([[0] * (width - len(r.ids)) + [1] * len(r.ids) for r in batch], device=model.device)
    running: list[tuple[Request, list[int]]] = [(request, []) for request in batch]
    # An index, since the slice that a number asks for makes torch copy the output layer for every row.
    last = torch.tensor([-1], device=model.device)
    cache = None
    while running:
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = model(
            ids, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True, logits_to_keep=last
        )
        cache, ids = output.cache, output.logits[:, -1:].argmax(-1)
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)
        staying = []
        for index, ((request, reply), token) in enumerate(zip(running, ids.flatten().tolist(), strict=True)):
            reply.append(token)
            if chat.is_over(reply) or len(reply) == request.room:
                yield request, reply
            else:
                staying.append(index)
        if len(staying) < len(running):
            running = [running[index] for index in staying]
            rows = torch.tensor(staying, dtype=torch.long, device=model.device)
            ids, mask = ids[rows], mask[rows]
            cache.reorder_cache(rows)
