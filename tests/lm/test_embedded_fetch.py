"""Choosing and downloading files, against a small stand-in for the Hub."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ds2dspy.errors import UserError
from ds2dspy.lm.embedded import Embedded
from ds2dspy.lm.embedded.fetch import pick_gguf

COMMIT = "a" * 40
REPOSITORIES = {
    "owner/odd": {"config.json": b'{"model_type": "mamba"}', "model.safetensors": b"weights"},
    "owner/quants": {"m-Q4_K_M.gguf": b"four", "big/m-Q8_0.gguf": b"eight"},
}
PARTS = ["F16/m-F16-00001-of-00002.gguf", "F16/m-F16-00002-of-00002.gguf"]
FILES = ["README.md", "mmproj-F16.gguf", "m-BF16.gguf", "m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m.q8_0.gguf", *PARTS]


@pytest.fixture
def asked(monkeypatch, tmp_path):
    """The paths that the stand-in was asked for."""
    paths = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            body = None
            for repo, files in REPOSITORIES.items():
                if self.path.startswith(f"/api/models/{repo}"):
                    body = json.dumps({"id": repo, "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]})
                    body = body.encode()
                body = body or files.get(self.path.removeprefix(f"/{repo}/resolve/{COMMIT}/"))
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body or b"")))
            self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            if body and self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield paths
        server.shutdown()


def test_an_unknown_architecture_is_refused_before_its_weights_come(asked):
    with pytest.raises(UserError, match=r"mamba.*Pass a GGUF"):
        Embedded("owner/odd").start()
    assert not any("safetensors" in path for path in asked)


def test_the_named_gguf_is_downloaded_once(asked):
    steps = []
    for _ in range(2):
        asked.clear()
        with pytest.raises(UserError, match=r"big/m-Q8_0\.gguf is not a GGUF"):
            Embedded("owner/quants:q8_0").start(lambda step, done, total: steps.append(step))
    assert not asked
    assert any(step.startswith("Downloading") for step in steps)


def test_a_mistyped_repository_is_named(asked):
    with pytest.raises(UserError, match="owner/typo is no folder here"):
        Embedded("owner/typo").start()


@pytest.mark.parametrize(
    ("files", "choice", "expected"),
    [
        (FILES, "", ["m-Q4_K_M.gguf"]),
        (FILES, "Q8_0", ["m.q8_0.gguf"]),
        (FILES, "m-BF16.gguf", ["m-BF16.gguf"]),
        (FILES, "f16", PARTS),
        (FILES, PARTS[0], PARTS),
        (["only.gguf"], "", ["only.gguf"]),
        (["only.gguf", "model.safetensors"], "", []),
    ],
)
def test_picks_a_file(files, choice, expected):
    assert pick_gguf(files, choice) == expected


def test_an_unknown_choice_lists_the_files():
    with pytest.raises(UserError, match=r"Q2_K.*m-BF16\.gguf"):
        pick_gguf(FILES, "Q2_K")
