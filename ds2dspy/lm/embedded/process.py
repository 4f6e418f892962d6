"""Start and stop the child process. It reads one JSON line of orders and answers in JSON lines."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

from ds2dspy.errors import Stopped, UserError
from ds2dspy.lm.embedded.source import parse_source
from ds2dspy.records import Progress, no_progress

SLOTS = 8


@dataclass(frozen=True, slots=True)
class Address:
    """Where to post chat completions."""

    base_url: str
    api_key: str = field(repr=False)


class Embedded:
    """One run of a server for `model`: a GGUF file, a model's folder, or a Hub id with an optional `:QUANT`."""

    def __init__(self, model: str) -> None:
        parse_source(model)
        self.model = model
        self.slots = SLOTS
        self._threads = _threads()
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._stopped = False

    def start(self, progress: Progress = no_progress) -> Address:
        """Download, convert and load the model. Raises `Stopped` if `stop` comes first."""
        key = secrets.token_urlsafe(32)
        try:
            with tempfile.TemporaryFile() as log, self._spawn(key, log) as replies:
                for line in replies:
                    match json.loads(line):
                        case ["progress", step, done, total]:
                            progress(step, done, total)
                        case ["error", message]:
                            raise UserError(message)
                        case ["ready", url]:
                            return Address(f"{url}/v1", key)
                self._check_not_stopped()
                log.seek(0)
                last_words = "\n".join(log.read().decode(errors="replace").splitlines()[-6:])
                raise UserError(
                    f"The model {self.model} could not be loaded. Check that it is a whole language model "
                    f"and fits in memory, or pass a smaller GGUF file.\n{last_words}"
                )
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """End the server at once, from any thread. It holds nothing that needs saving."""
        with self._lock:
            self._stopped = True
            if self._child and self._child.stdin:
                self._child.kill()
                self._child.wait()
                self._child.stdin.close()

    def _check_not_stopped(self) -> None:
        if self._stopped:
            raise Stopped(f"The model {self.model} was stopped before it had loaded.")

    def _spawn(self, key: str, log: IO[bytes]) -> IO[bytes]:
        env = {
            "OMP_WAIT_POLICY": "PASSIVE",  # spinning threads starve each other on shared cores
            **os.environ,
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        }
        orders = {"model": self.model, "key": key, "slots": self.slots, "threads": self._threads}
        with self._lock:
            self._check_not_stopped()
            self._child = child = subprocess.Popen(
                [sys.executable, "-P", "-m", "ds2dspy.lm.embedded.child"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=env,
                start_new_session=True,  # Ctrl-C is for the parent, which may want the replies in flight
            )
            assert child.stdin and child.stdout
            with suppress(BrokenPipeError):  # its log says why it died
                os.write(child.stdin.fileno(), json.dumps(orders).encode() + b"\n")
            return child.stdout


def _threads() -> int:
    """How many threads the user asks for; 0 leaves it to the child."""
    text = os.environ.get("DS2DSPY_THREADS", "").strip()
    if text and not (text.isdecimal() and 1 <= int(text) <= 512):
        raise UserError(f"DS2DSPY_THREADS is {text!r}. Set it to a whole number from 1 to 512, or unset it.")
    return int(text or 0)
