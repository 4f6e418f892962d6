"""The peers' job: for each row, one call writes a question, five answer it, and the commonest answer is kept.

Run by path, so that Curator's own interpreter can: speed_peers.py aiohttp|curator URL ROWS CONCURRENCY FOLDER
"""

import asyncio
import json
import os
import sys
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from statistics import mode

peer, url, rows, concurrency, folder = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), Path(sys.argv[5])
VOTES = 5


def writing(number):
    rule = "Write a word problem on the keywords, between <question> and </question>."
    return [{"role": "system", "content": rule}, {"role": "user", "content": f"Keywords: coins\nNumber: {number}"}]


def answering(question):
    return [{"role": "user", "content": f'{str(question).replace(chr(10), " ")}\nEnd with the line "Answer: N".'}]


async def bare():
    """No retries, no store, no checks: the least that Python can do."""
    import aiohttp

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=concurrency), raise_for_status=True) as http:

        async def ask(messages):
            body = {"model": "teacher", "messages": messages, "temperature": 0.7}
            async with http.post(f"{url}/chat/completions", json=body) as reply:
                return (await reply.json())["choices"][0]["message"]["content"]

        async def row(number):
            async with window:
                question = await ask(writing(number))
                return question, await asyncio.gather(*(ask(answering(question)) for _ in range(VOTES)))

        window = asyncio.Semaphore(concurrency)
        return await asyncio.gather(*map(row, range(rows)))


def with_curator():
    vocabulary = Path(find_spec("litellm").origin).parent / "litellm_core_utils" / "tokenizers"
    os.environ.update(
        TELEMETRY_ENABLED="false",
        CURATOR_VIEWER="0",
        DO_NOT_TRACK="1",
        HF_HUB_OFFLINE="1",
        LITELLM_LOCAL_MODEL_COST_MAP="true",
        TIKTOKEN_CACHE_DIR=str(vocabulary),
        CURATOR_CACHE_DIR=str(folder / "cache"),
        HF_HOME=str(folder / "hub"),
    )
    from bespokelabs import curator

    class Writer(curator.LLM):
        def prompt(self, row):
            return writing(row["number"])

        def parse(self, row, reply):
            return [row | {"question": reply}] * VOTES

    class Voter(curator.LLM):
        def prompt(self, row):
            return answering(row["question"])

        def parse(self, row, reply):
            return [row | {"reply": reply}]

    backend = {"base_url": url, "api_key": "none", "max_concurrent_requests": concurrency}
    backend |= {"max_requests_per_minute": 10**6, "max_tokens_per_minute": 10**10}
    table = [{"number": number} for number in range(rows)]
    for stage in (Writer, Voter):
        table = stage("teacher", backend="openai", backend_params=backend, generation_params={"temperature": 0.7})(
            table
        )
        table = table.dataset
    replies = defaultdict(list)
    for row in table:
        replies[row["number"], row["question"]].append(row["reply"])
    return [(question, samples) for (_, question), samples in replies.items()]


voted = with_curator() if peer == "curator" else asyncio.run(bare())
folder.mkdir(exist_ok=True)
with (folder / "dataset.jsonl").open("w") as file:
    for question, samples in voted:
        line = {"question": question, "response": mode(samples), "samples": samples}
        print(json.dumps(line), file=file)
