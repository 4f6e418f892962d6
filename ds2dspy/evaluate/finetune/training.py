"""LoRA training with TRL and PEFT, on a copy of the base model that shares its weights."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from peft.helpers import disable_input_dtype_casting
from transformers import PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer

from ds2dspy.errors import UserError
from ds2dspy.evaluate.finetune.chat import IGNORED, Chat
from ds2dspy.evaluate.finetune.loading import Student
from ds2dspy.evaluate.finetune.settings import Plan
from ds2dspy.evaluate.scorer import Example
from ds2dspy.records import Progress

log = logging.getLogger(__name__)

_TOKENS_A_PASS = 2048
"""A batch with more is split into several passes, which bounds memory and changes no gradient."""


def train(
    student: Student, examples: Sequence[Example], plan: Plan, seed: int, folder: Path | None, progress: Progress
) -> Any:
    """A model that has learned the examples. The student's own model stays as it was."""
    rows = _rows(student.chat, examples, plan.max_length)
    with TemporaryDirectory() as scratch:
        trainer: Any = _Trainer(
            _sharing_weights(student.model),
            args=_config(student.model, plan, max(len(row["input_ids"]) for row in rows), seed, scratch),
            train_dataset=Dataset.from_list(rows),
            processing_class=deepcopy(student.chat.tokenizer),
            peft_config=LoraConfig(
                task_type="CAUSAL_LM", r=plan.rank, lora_alpha=2 * plan.rank, target_modules="all-linear"
            ),
            callbacks=[_Reporter(progress)],
        )
        trainer.remove_callback(PrinterCallback)
        with disable_input_dtype_casting(trainer.model):  # autocast would only cast each input back
            trainer.train()
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False).eval()
    if not all(weight.isfinite().all() for weight in model.parameters() if weight.requires_grad):
        raise UserError(f"Training diverged. Set a learning_rate below {plan.learning_rate}.")
    if folder:
        model.save_pretrained(folder, save_embedding_layers=False)
        trainer.processing_class.save_pretrained(folder)
    return _for_answering(model, student.model.dtype, plan)


def _rows(chat: Chat, examples: Sequence[Example], max_length: int) -> list[dict[str, list[int]]]:
    """A cut row would lose its answer and its end token, so a row is learned whole or not at all."""
    rows = [row for row in map(chat.row, examples) if len(row["input_ids"]) <= max_length]
    remedy = "Raise max_length, or choose a student with a longer context."
    if not rows:
        raise UserError(f"Every row is longer than {max_length} tokens. {remedy}")
    if left_out := len(examples) - len(rows):
        log.warning("Left out %d of %d rows, longer than %d tokens. %s", left_out, len(examples), max_length, remedy)
    return rows


def _sharing_weights(model: Any) -> Any:
    """TRL and PEFT rewire the model that they are given. A copy of its structure costs next to no memory."""
    shared = {id(weight): torch.nn.Parameter(weight.data, requires_grad=False) for weight in model.parameters()}
    return deepcopy(model, shared)


def _config(model: Any, plan: Plan, longest: int, seed: int, scratch: str) -> SFTConfig:
    fitting = max(1, _TOKENS_A_PASS // longest)
    rows_a_pass = max(size for size in range(1, fitting + 1) if plan.batch_size % size == 0)
    config = SFTConfig(
        output_dir=scratch,
        num_train_epochs=plan.epochs,
        learning_rate=plan.learning_rate,
        per_device_train_batch_size=rows_a_pass,
        gradient_accumulation_steps=plan.batch_size // rows_a_pass,
        train_sampling_strategy="group_by_length",
        pad_to_multiple_of=8,
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
        activation_checkpointing=plan.save_memory or longest > _TOKENS_A_PASS,
        bf16=model.dtype == torch.bfloat16,
        use_cpu=model.device.type == "cpu",
        dataloader_pin_memory=False,
        seed=seed % 2**32,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    config._n_gpu = min(config.n_gpu, 1)  # TRL refuses to start if it sees several, and has no setting for this
    return config


def _for_answering(model: Any, dtype: torch.dtype, plan: Plan) -> Any:
    """Merging is faster, but it copies the weights, and bfloat16 rounds much of a small update away."""
    if dtype == torch.float32 and not plan.save_memory:
        for weight in model.parameters():
            weight.data = weight.data.clone()  # PEFT merges in place, even with safe_merge
        return model.merge_and_unload()
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.to(dtype)
    return model


class _Trainer(SFTTrainer):
    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """TRL's loss saves memory, but on a CPU it scores prompts too, and twice. This one is equal and faster."""
        if not self.args.use_cpu or self.args.activation_checkpointing:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        labels = inputs["labels"][:, 1:]
        needed = (labels != IGNORED).any(0).nonzero().flatten()
        # Padding is on the right, where no real token looks, so it needs no mask.
        logits = model(inputs["input_ids"], logits_to_keep=needed, use_cache=False).logits
        total = torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels[:, needed].flatten(), reduction="sum")
        return total / num_items_in_batch


class _Reporter(TrainerCallback):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.progress("Training", state.global_step, state.max_steps)

    on_train_begin = on_step_end
