"""llama.cpp's server and its settings."""

import os
from pathlib import Path

import psutil
import xllamacpp

from ds2dspy.lm.embedded.templates import AS_TEXT, PLAIN, PLAIN_STOPS, template_for

CONTEXT = 4096  # tokens for each request, prompt and reply together


def serve(path: Path, key: str, slots: int, threads: int) -> xllamacpp.Server:
    return xllamacpp.Server(settings(path, key, slots, threads))


def settings(path: Path, key: str, slots: int, threads: int) -> xllamacpp.CommonParams:
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE  # mapped, repacked weights are held twice
    params.warmup = False
    params.verbosity = 1  # errors only

    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = params.endpoint_slots = False

    template = template_for(path)
    params.chat_template = AS_TEXT + template
    params.antiprompt = PLAIN_STOPS if template == PLAIN else []
    params.enable_reasoning = 0
    params.default_template_kwargs = {"enable_thinking": "false"}

    # One pool batches any mix of slots. It has room for all of them at their longest, so it is never full.
    params.n_parallel = slots
    params.kv_unified = True
    params.kv_unified_per_slot = CONTEXT
    params.n_ctx = slots * CONTEXT
    # Each slot keeps its last prompt, and a request goes to the slot that shares the longest start with it.
    params.cache_idle_slots = False
    params.cache_ram_mib = 0

    for cpu in (params.cpuparams, params.cpuparams_batch):
        cpu.n_threads = threads or _usable_cores()
        cpu.poll = 0

    # Temperature alone shapes the samples, as on an OpenAI-style server.
    params.sampling.top_k = 0
    params.sampling.top_p = 1.0
    params.sampling.min_p = 0.0
    return params


def _usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)
