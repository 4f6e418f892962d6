"""Train-plus-score against the plain route: SFTTrainer with its defaults, then `generate` one item at a time.

python -m tests.benchmarks.finetune DATA, with DATA as for the control. Both routes get the same rows, items, adapter,
epochs and learning rate. Each loads the model once, and ours goes first, so it pays for any warming up.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from datasets import Dataset
from peft import LoraConfig
from trl import SFTConfig, SFTTrainer

from ds2dspy.evaluate.finetune import Finetune, Training
from ds2dspy.evaluate.finetune.loading import choose_device, read_chat
from tests.benchmarks.control import NUMBER, Stopwatch, gsm8k_examples, mawps_items

STUDENT = "HuggingFaceTB/SmolLM2-135M"
SETTINGS = Training(epochs=1, learning_rate=5e-4, max_new_tokens=64)


def plain(examples, prompts, progress):
    tokenizer = read_chat(STUDENT).tokenizer
    rows = [
        {
            "prompt": [{"role": "user", "content": e.prompt}],
            "completion": [{"role": "assistant", "content": e.response}],
        }
        for e in examples
    ]
    with TemporaryDirectory() as scratch:
        config = SFTConfig(
            scratch,
            num_train_epochs=SETTINGS.epochs,
            learning_rate=SETTINGS.learning_rate,
            use_cpu=choose_device("auto") == "cpu",
        )
        lora = LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear")
        trainer = SFTTrainer(
            STUDENT, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer, peft_config=lora
        )
        progress("Loading the student")
        trainer.train()
        progress("Training")
    model, replies = trainer.model.eval(), []
    for prompt in prompts:
        turn = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt").to(model.device)
        ids = model.generate(**inputs, max_new_tokens=SETTINGS.max_new_tokens, do_sample=False, use_cache=True)
        replies.append(tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))
    progress("Answering")
    return replies


def main(data):
    examples = gsm8k_examples(data, 64)
    prompts = [NUMBER.ask(item.question) for item in mawps_items(data, 32)]
    totals = []
    for name, route in ("ours", Finetune(STUDENT, SETTINGS).answer), ("plain", plain):
        watch = Stopwatch()
        replies = route(examples, prompts, progress=watch)
        totals.append([sum(clock) for clock in zip(*watch.seconds.values(), strict=True)])
        print(f"{name}: {watch}. {sum(map(len, replies))} characters of replies")
    (our_wall, our_cpu), (plain_wall, plain_cpu) = totals
    print(f"{plain_wall / our_wall:.1f} times as fast by the clock, {plain_cpu / our_cpu:.1f} times by CPU time")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
