"""Engines make one attempt at a request and raise DSPy's error classes. The gateway does the rest."""

import asyncio
import os
from dataclasses import fields
from typing import Any, Protocol
from urllib.parse import urlsplit

import aiohttp
import dspy
import orjson
from dspy.lm15 import Config, Request

from ds2dspy.errors import UserError
from ds2dspy.lm.adapter import respond
from ds2dspy.lm.embedded import Embedded
from ds2dspy.lm.store import Reply
from ds2dspy.records import Progress

KEY_VARIABLE = "DS2DSPY_API_KEY"
_CONFIG_FIELDS = [field.name for field in fields(Config)]


def chat_body(request: Request) -> dict[str, Any]:
    """A request in the chat-completions layout. The store's keys are hashes of this."""
    messages = [{"role": "system", "content": request.system}] if request.system else []
    messages += [{"role": message.role, "content": message.text} for message in request.messages]
    config = {name: value for name in _CONFIG_FIELDS if (value := getattr(request.config, name)) not in (None, ())}
    return {"model": request.model, "messages": messages, **config}


class Engine(Protocol):
    where: str
    """Names the server in messages."""

    async def open(self) -> None:
        """Called before the first request that is not in the store."""

    async def complete(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...


class HttpEngine:
    """Any OpenAI-compatible server."""

    def __init__(self, base_url: str, key: str) -> None:
        try:
            url = urlsplit(base_url.strip())
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise UserError("--base-url is not a web address. It looks like http://localhost:8000/v1.")
        path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self.where = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}"
        self._url = url._replace(path=f"{path}/chat/completions").geturl()
        self._key = key.strip()
        self._http: aiohttp.ClientSession | None = None

    async def open(self) -> None:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        self._http = aiohttp.ClientSession(
            headers=headers, connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(sock_connect=10)
        )

    async def complete(self, request: Request) -> Reply:
        assert self._http
        try:
            async with self._http.post(self._url, data=orjson.dumps(chat_body(request)), allow_redirects=False) as got:
                payload = await got.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise dspy.LMTransportError(str(error), code="unreachable") from None
        except aiohttp.ClientError as error:
            raise dspy.LMTransportError(type(error).__name__) from None
        if got.status != 200:
            raise self._error(got.status, payload.decode(errors="replace"), got.headers.get("Retry-After"))
        try:
            body = orjson.loads(payload)
            choice, usage = body["choices"][0], body.get("usage") or {}
            text = choice["message"].get("content") or ""
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._error(502, payload.decode(errors="replace"), None) from None
        finish = choice.get("finish_reason")
        return Reply(
            text,
            finish if finish in ("length", "content_filter") else "stop",
            usage.get("prompt_tokens") or 0,
            usage.get("completion_tokens") or 0,
        )

    def _error(self, status: int, body: str, retry_after: str | None) -> dspy.LMError:
        body = " ".join((body.replace(self._key, "***") if self._key else body).split())[:400]
        kind: type[dspy.LMError] = dspy.LMInvalidRequestError
        if status in (401, 403):
            kind = dspy.LMAuthError
        elif status == 402 or "insufficient_quota" in body:
            kind = dspy.LMBillingError
        elif status == 429:
            kind = dspy.LMRateLimitError
        elif status == 404:
            kind = dspy.LMUnsupportedModelError
        elif status >= 500 or status in (408, 409):
            kind = dspy.LMServerError
        seconds = float(retry_after) if retry_after and retry_after.replace(".", "", 1).isdecimal() else None
        return kind(f"HTTP {status}: {body}", status=status, retry_after=seconds)

    async def close(self) -> None:
        if self._http:
            await self._http.close()


class LocalEngine:
    """The embedded model. A run that only replays the store never loads it."""

    where = "the embedded model"

    def __init__(self, model: str, progress: Progress) -> None:
        self.server = Embedded(model)
        self._progress = progress
        self._http: HttpEngine | None = None

    async def open(self) -> None:
        address = await asyncio.to_thread(self.server.start, self._progress)
        self._http = HttpEngine(address.base_url, address.api_key)
        await self._http.open()

    async def complete(self, request: Request) -> Reply:
        assert self._http
        return await self._http.complete(request)

    async def close(self) -> None:
        if self._http:
            await self._http.close()
        self.server.stop()


class DspyEngine:
    """Any `dspy.LM`, with its own cache and retries out of the way."""

    def __init__(self, lm: dspy.BaseLM) -> None:
        # Else DSPy downloads a price table from GitHub.
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")
        self.where = lm.model
        self._lm = lm.copy(num_retries=0)

    async def open(self) -> None:
        pass

    async def complete(self, request: Request) -> Reply:
        try:
            response = await respond(self._lm, request, cache=False)
        except ImportError as error:
            raise UserError(
                f"DSPy has no route of its own to '{self.where}'. For a server, add --base-url. For a Hub model on "
                f"this machine, write local:{self.where}. For another provider, install litellm."
            ) from error
        usage = response.usage
        return Reply(response.text or "", response.finish_reason, usage.input_tokens or 0, usage.output_tokens or 0)

    async def close(self) -> None:
        if isinstance(self._lm, dspy.LM):
            await self._lm.aclose()
