"""Batched greedy decoding. Unlike in `generate`, a finished reply leaves its batch."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.functional import pad
from transformers import DynamicLayer

from ds2dspy.errors import UserError
from ds2dspy.evaluate.finetune import memory
from ds2dspy.evaluate.finetune.chat import Chat
from ds2dspy.evaluate.finetune.settings import Plan
from ds2dspy.records import Progress

log = logging.getLogger(__name__)

_SPARE_TOKENS = 32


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
    """The reply to each distinct request. After running out of memory, unfinished replies go on in smaller batches."""
    written: dict[Request, list[int]] = {request: [] for request in asked}
    replies: dict[Request, str] = {}

    def longest_first(request: Request) -> tuple[int, Request]:
        return -len(request.ids) - len(written[request]), request

    def finish(request: Request) -> None:
        replies[request] = chat.text(written[request])
        progress("Answering", len(replies), len(written))

    batches = memory.batches_for(model)
    while waiting := sorted(written.keys() - replies.keys(), key=longest_first):
        progress("Answering", len(replies), len(written))
        width = len(waiting[0].ids) + len(written[waiting[0]])
        room = max(request.room - len(written[request]) for request in waiting[: batches.max_rows])
        batch = {request: written[request] for request in waiting[: batches.size(width, room)]}
        if not memory.fits(_decode, model, chat, batch, batches.idle_share, finish):
            batches.shrink(len(batch), width, room)
    if cut_off := sum(not chat.is_over(reply) for reply in written.values()):
        log.warning("%d of the student's %d replies had not ended at max_new_tokens.", cut_off, len(replies))
    return replies


@torch.inference_mode()
def _decode(
    model: Any, chat: Chat, batch: dict[Request, list[int]], idle_share: float, finish: Callable[[Request], None]
) -> None:
    """Extend each reply in place, until it ends or the padded batch is as long as its longest row may be."""
    texts = [[*request.ids, *reply] for request, reply in batch.items()]
    width = max(map(len, texts))
    ids = torch.tensor([[chat.end] * (width - len(text)) + text for text in texts], device=model.device)
    mask = torch.tensor([[0] * (width - len(text)) + [1] * len(text) for text in texts], device=model.device)
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    longest = max(len(request.ids) + request.room for request in batch)  # GPT-Neo counts padding against its context
    # An index, since the slice that a number asks for makes torch copy the output layer for every row.
    last = torch.tensor([-1], device=model.device)
    running, cache = dict(enumerate(batch.items())), None
    while running and mask.shape[1] < longest:
        if len(ids) - len(running) > idle_share * len(ids):
            assert cache is not None
            rows = torch.tensor(list(running), device=model.device)
            ids, mask, positions = ids[rows], mask[rows], positions[rows]
            cache.reorder_cache(rows)
            running = dict(enumerate(running.values()))
        output = model(
            ids, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True, logits_to_keep=last
        )
        if cache is None:
            _grow_in_place(output.cache)
        cache, ids = output.cache, output.logits[:, -1:].argmax(-1)
        del output  # or its logits stay through the next pass
        mask, positions = pad(mask, (0, 1), value=1), positions[:, -1:] + 1
        tokens = ids.flatten().tolist()
        for row, (request, reply) in list(running.items()):
            reply.append(tokens[row])
            if chat.is_over(reply) or len(reply) == request.room:
                del running[row]
                finish(request)


def _grow_in_place(cache: Any) -> None:
    for index, layer in enumerate(cache.layers):
        if type(layer) is DynamicLayer and layer.get_seq_length():
            cache.layers[index] = _BufferedLayer(layer)


class _BufferedLayer(DynamicLayer):
    """One layer's attention cache, with spare room. Transformers' own is copied whole for every new token."""

    def __init__(self, layer: DynamicLayer) -> None:
        self.__dict__.update(vars(layer))
        self._buffers: list[Any] = [layer.keys, layer.values]

    def update(self, key_states: Any, value_states: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        start = self.get_seq_length()
        end = start + key_states.shape[-2]
        if end > self._buffers[0].shape[-2]:
            self._buffers = [pad(buffer, (0, 0, 0, end - start + _SPARE_TOKENS)) for buffer in self._buffers]
        self._buffers[0][..., start:end, :] = key_states
        self._buffers[1][..., start:end, :] = value_states
        return self._show(end)

    def reorder_cache(self, beam_idx: Any) -> None:
        self._buffers = [buffer.index_select(0, beam_idx) for buffer in self._buffers]
        self._show(self.get_seq_length())

    def _show(self, length: int) -> tuple[Any, Any]:
        self.keys, self.values = (buffer[..., :length, :] for buffer in self._buffers)
        return self.keys, self.values
