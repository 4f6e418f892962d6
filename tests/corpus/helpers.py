import json
from pathlib import Path


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def texts(corpus, query, k=5):
    return [passage.text for passage in corpus.search(query, k)]
