"""The embedded server against `transformers.generate` on one job: speed, memory and agreement.

python -m tests.benchmarks.embedded [--model M] [--tokens 48] [--dtypes bfloat16 float32] [--batches 12]
OMP_NUM_THREADS sets the threads of both sides in the job.
"""

import argparse
import json
import os
import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.request import Request, urlopen

import psutil

from ds2dspy.errors import Stopped
from ds2dspy.lm.embedded import Embedded

TOPICS = [
    *["bond duration", "compound interest", "unit prices", "fractions", "inflation", "average speed"],
    *["dividend yield", "percentages", "net present value", "ratios", "exchange rates", "areas of rectangles"],
]
CHATS = [
    [
        {"role": "system", "content": "You write exam questions."},
        {"role": "user", "content": f"Write a word problem on {topic}, then solve it step by step."},
    ]
    for topic in TOPICS
]


def post(address, path, **body):
    headers = {"Authorization": f"Bearer {address.api_key}", "Content-Type": "application/json"}
    with urlopen(Request(address.base_url.removesuffix("/v1") + path, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)


def prompt_ids(address, messages):
    prompt = post(address, "/apply-template", messages=messages)["prompt"]
    return post(address, "/tokenize", content=prompt, add_special=True)["tokens"]


@contextmanager
def timed(label, process, tokens):
    wall, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    yield
    wall, cpu = time.perf_counter() - wall, sum(process.cpu_times()[:2]) - cpu
    rates = f"{tokens / wall:.1f} tokens/s, {tokens / cpu:.1f} per core-second"
    print(f"{label}: {wall:.1f} s, {cpu:.1f} core-seconds, {rates} (load {os.getloadavg()[0]:.1f})", flush=True)


@contextmanager
def serving(model, threads):
    os.environ["DS2DSPY_THREADS"] = str(threads)
    server = Embedded(model)
    try:
        yield server.start(), psutil.Process().children()[-1], server.slots
    finally:
        server.stop()


def complete(address, prompts, tokens):
    def one(ids):
        options = {"temperature": 0, "return_tokens": True, "ignore_eos": True}
        return post(address, "/completion", prompt=ids, n_predict=tokens, **options)["tokens"]

    with ThreadPoolExecutor(len(prompts)) as pool:
        return list(pool.map(one, prompts))


def conversion(model):
    server, peak = Embedded(model), 0
    start = time.perf_counter()

    def watch(step, done, total):
        nonlocal peak
        if step == "Loading the model" and not peak:
            server.stop()
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
            print(f"conversion: {time.perf_counter() - start:.0f} s, peak {peak / 1e6:.1f} GB", flush=True)

    with suppress(Stopped):
        server.start(watch)


def rates(model, threads):
    with serving(model, threads) as (address, child, slots):
        with timed(f"{threads} threads, prompt", child, 128):
            complete(address, [list(range(1000, 1128))], 1)
        for count in (1, slots):
            with timed(f"{threads} threads, generation, {count} at once", child, count * 10):
                complete(address, [[2000 + slot] for slot in range(count)], 10)


def embedded_job(model, tokens):
    with serving(model, os.environ.get("OMP_NUM_THREADS", psutil.cpu_count())) as (address, child, _):
        prompts = [prompt_ids(address, chat) for chat in CHATS]
        with timed("job, embedded", child, sum(map(len, prompts)) + tokens * len(prompts)):
            replies = complete(address, prompts, tokens)
    print(f"serving: peak {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.1f} GB")
    return prompts, replies


def transformers_job(name, dtype, batches, prompts, replies):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    flags = " /system_override /no_think" if "/system_override" in tokenizer.chat_template else ""
    chats = [[{**system, "content": system["content"] + flags}, user] for system, user in CHATS]
    theirs = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    print(f"prompts with equal token ids: {sum(a == b for a, b in zip(prompts, theirs, strict=True))}/{len(prompts)}")

    model = AutoModelForCausalLM.from_pretrained(name, dtype=getattr(torch, dtype))
    model(torch.tensor([[1]]))  # brings the weights in from disk
    tokens = len(replies[0])
    options = {"max_new_tokens": tokens, "min_new_tokens": tokens, "do_sample": False, "use_cache": True}
    for size in batches:
        total = sum(map(len, prompts)) + tokens * len(prompts)
        with timed(f"job, transformers, {dtype}, batches of {size}", psutil.Process(), total):
            for start in range(0, len(prompts), size):
                batch = tokenizer.pad({"input_ids": theirs[start : start + size]}, return_tensors="pt")
                model.generate(**batch, **options)
    print(f"transformers, {dtype}: peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
    return model, tokenizer


def agreement(model, prompts, replies):
    """How often our greedy token is transformers' first choice after the same text, and how often in its first five."""
    import torch

    ranks = []
    for prompt, reply in zip(prompts, replies, strict=True):
        with torch.inference_mode():
            logits = model(torch.tensor([prompt + reply[:-1]]), logits_to_keep=len(reply)).logits[0]
        ranks += (logits > logits.gather(1, torch.tensor(reply)[:, None])).sum(1).tolist()
    first, five = (sum(rank < top for rank in ranks) / len(ranks) for top in (1, 5))
    print(f"of {len(ranks)} greedy tokens, {first:.1%} are transformers' first choice and {five:.1%} in its first five")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--tokens", type=int, default=48)
    parser.add_argument("--dtypes", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--batches", nargs="+", type=int, default=[12])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DS2DSPY_CACHE"] = cache
        conversion(args.model)
        prompts, replies = embedded_job(args.model, args.tokens)
        model, tokenizer = transformers_job(args.model, args.dtypes[0], args.batches, prompts, replies)
        agreement(model, prompts, replies)
        print("a reply:", repr(tokenizer.decode(replies[1])))
        del model
        for threads in (1, 2):
            rates(args.model, threads)
    for dtype in args.dtypes[1:]:
        transformers_job(args.model, dtype, args.batches, prompts, replies)


if __name__ == "__main__":
    main()
