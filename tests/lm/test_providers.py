"""Servers' and providers' own ways to fail, in their own words."""

import sys
from importlib.util import find_spec
from io import BytesIO, TextIOWrapper

import dspy
import pytest
from aiohttp import web

from ds2dspy import UserError
from ds2dspy.cli import main
from ds2dspy.lm.usage import Budget
from tests.helpers import is_answering, system_of
from tests.lm.helpers import KEY, anthropic, anthropic_error, call, calls, files, in_turn, prompt
from tests.simulator.server import completion, error, respond

GROQ = (
    "Request too large for model `llama-3.1-8b-instant` in organization `org_01` service tier `on_demand` on tokens "
    "per minute (TPM): Limit 6000, Requested 8294, please reduce your message size and try again. Need more tokens? "
    "Upgrade to Dev Tier today at https://console.groq.com/settings/billing"
)


def gemini(finish="STOP", **more):
    candidate = {"content": {"role": "model", "parts": [{"text": "4"}]}, "finishReason": finish, **more}
    usage = {"promptTokenCount": 7, "candidatesTokenCount": 3, "totalTokenCount": 10}
    return web.json_response({"candidates": [candidate], "usageMetadata": usage})


def gemini_quota():
    message = (
        "You exceeded your current quota, please check your plan and billing details. Quota exceeded for metric: "
        "generativelanguage.googleapis.com/generate_content_free_tier_input_token_count, limit: 250000"
    )
    return web.json_response({"error": {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED"}}, status=429)


def anthropic_quota():
    message = (
        "This request would exceed your organization's rate limit of 40,000 input tokens per minute. Please reduce "
        "the prompt length or the maximum tokens requested, or try again later."
    )
    return anthropic_error(429, "rate_limit_error", message)


@pytest.mark.parametrize("by_route", [True, False])
@pytest.mark.parametrize(
    ("provider", "quota", "reply"), [("anthropic", anthropic_quota, anthropic), ("gemini", gemini_quota, gemini)]
)
def test_a_rate_limit_on_tokens_is_waited_out(routed, connected, server, by_route, provider, quota, reply):
    server.script = in_turn(quota(), quota(), reply() if by_route else "4")
    lm = routed(provider) if by_route else connected()
    assert (call(lm).text, lm.gateway.retries) == ("4", 2)


@pytest.mark.parametrize("by_route", [True, False])
@pytest.mark.parametrize("status", [403, 200])
def test_openrouters_moderation_ends_one_prompt(routed, connected, server, by_route, status):
    message = 'openai/gpt-4o requires moderation on OpenRouter. Your input was flagged for "harassment".'
    metadata = {"reasons": ["harassment"], "flagged_input": "He has insufficient funds"}
    server.script = in_turn(
        web.json_response({"error": {"code": 403, "message": message, "metadata": metadata}}, status=status)
    )
    lm = routed("openrouter") if by_route else connected()
    assert (call(lm).finish, len(server.requests)) == ("content_filter", 1)
    assert call(lm, "Milder").text


@pytest.mark.parametrize(
    "refusal",
    [
        lambda: web.Response(status=403, text="<html>Sorry, you have been blocked</html>"),
        lambda: error(400, "Cannot read 'He has insufficient funds'"),
        lambda: error(422, "The model 'of a ship' was not found in the input"),
    ],
    ids=["firewall", "like_billing", "like_no_model"],
)
def test_any_refusal_of_one_prompt_ends_only_that_one(lm, server, refusal):
    server.script = lambda body: refusal() if prompt(body) == "Question 3" else None
    assert [reply.finish for reply in calls(lm, 5)] == ["stop", "stop", "stop", "error", "stop"]


@pytest.mark.parametrize(
    ("reason", "finish", "requests"),
    [
        ("sensitive", "content_filter", 1),
        ("content_filter: RECITATION", "content_filter", 1),
        ("model_context_window_exceeded", "length", 1),
        ("eos_token", "stop", 1),
        *[(broken, "stop", 2) for broken in ("network_error", "error", "abort", "insufficient_system_resource")],
        ("out_of_ink", "error", 1),
    ],
)
def test_finish_reasons(lm, server, caplog, reason, finish, requests):
    server.script = in_turn(completion("So the answer is 1", reason), "4")
    assert call(lm).finish == call(lm).finish == finish
    assert len(server.requests) == lm.gateway.paid.calls == requests
    assert ("out_of_ink" in caplog.text) == (finish == "error")


@pytest.mark.parametrize(
    ("provider", "reply", "finish"),
    [
        ("gemini", lambda: web.json_response({"promptFeedback": {"blockReason": "OTHER"}}), "content_filter"),
        ("gemini", lambda: gemini("RECITATION"), "content_filter"),
        ("gemini", lambda: gemini("SAFETY", finishMessage="Try rephrasing."), "content_filter"),
        ("gemini", lambda: gemini("OTHER"), "error"),
        ("anthropic", lambda: anthropic("pause_turn"), "error"),
        ("anthropic", lambda: anthropic("refusal"), "content_filter"),
        (None, lambda: web.json_response({"promptFeedback": {"blockReason": "OTHER"}}), "content_filter"),
        (None, lambda: web.json_response({"choices": [{"finish_reason": "content_filter: SPII"}]}), "content_filter"),
    ],
)
def test_a_block_under_a_200_takes_no_probe(routed, connected, server, provider, reply, finish):
    server.script = in_turn(reply())
    assert (call(routed(provider) if provider else connected()).finish, len(server.requests)) == (finish, 1)


@pytest.mark.parametrize("busy", [1, 3])
def test_a_busy_server_during_the_probe_ends_nothing(lm, server, busy):
    probes = in_turn(*(error(503, "Overloaded") for _ in range(busy)))
    server.script = lambda body: error(400, "Bad input") if prompt(body) == "Hello" else probes(body)
    assert call(lm).finish == "error"
    assert call(lm, "Another").text


@pytest.mark.parametrize("by_route", [True, False])
def test_a_cut_off_that_comes_as_a_400_is_one_and_is_charged(routed, connected, server, by_route):
    text = "Could not finish the message because max_tokens or model output limit was reached."
    server.script = lambda _: error(400, f"{text} Please try again with higher max_tokens.")
    options = {"budget": Budget(max_cost=3.5), "price": (0, 10_000)}
    lm = routed("groq", **options) if by_route else connected(**options)
    assert [reply.finish for reply in calls(lm, 9)[:3]] == ["length"] * 3
    assert (len(server.requests), lm.gateway.paid.cost) == (3, 3)


@pytest.mark.parametrize(
    "text",
    [
        "`inputs` tokens + `max_new_tokens` must be <= 1512. Given: 1000 `inputs` tokens and 1024 `max_new_tokens`",
        "`inputs` must have less than 1024 tokens. Given: 1484",
    ],
)
def test_tgi_on_a_long_prompt(lm, server, text):
    refusal = {"error": f"Input validation error: {text}", "error_type": "validation"}
    server.script = in_turn(web.json_response(refusal, status=422))
    with pytest.raises(dspy.ContextWindowExceededError):
        call(lm)
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [413, 429])
def test_a_limit_that_no_request_fits_names_the_plan(lm, server, status):
    server.script = lambda _: error(status, GROQ, "rate_limit_exceeded")
    with pytest.raises(UserError, match=r"(?s)Limit 6000.*plan.*--max-tokens"):
        call(lm, system="Be kind.", max_tokens=8000)


def test_a_limit_that_one_prompt_passes_ends_only_that_one(lm, server, caplog):
    server.script = lambda body: error(413, GROQ, "rate_limit_exceeded") if prompt(body) == "Hello" else None
    with pytest.raises(dspy.ContextWindowExceededError):
        call(lm)
    assert call(lm, "Hi").text and "Limit 6000" in caplog.text and "--max-tokens" in caplog.text


def test_a_prompt_that_ollama_cut_short_gets_a_warning(lm, server, caplog):
    server.script = lambda body: completion("4", prompt_tokens=min(len(prompt(body)) // 4, 2050))
    call(lm, "word " * 1600)
    assert not caplog.text
    call(lm, "word " * 6000)
    assert "OLLAMA_CONTEXT_LENGTH" in caplog.text


@pytest.mark.parametrize(
    ("status", "text"),
    [(400, "System role not supported"), (500, "System role not supported"), (422, "Template error: syntax error")],
)
def test_a_refused_system_message_joins_the_first_turn(lm, server, status, text):
    server.script = lambda body: error(status, text) if body["messages"][0]["role"] == "system" else None
    assert call(lm, "One", system="Be kind.").text
    sent = len(server.requests)
    assert call(lm, "Two", system="Be kind.").text
    assert [body["messages"] for body in server.requests[sent:]] == [[{"role": "user", "content": "Be kind.\n\nTwo"}]]


def test_a_refused_first_prompt_leaves_the_system_message(lm, server):
    server.script = lambda body: error(400, "Bad input") if prompt(body) == "One" else None
    assert [call(lm, text, system="Be kind.").finish for text in ("One", "Two")] == ["error", "stop"]
    assert system_of(server.requests[-1]) == "Be kind."


def test_a_model_without_a_system_role_gives_the_same_rows(generate, server):
    clean, systems = generate(out="clean"), {system_of(body) for body in server.requests}

    def gemma(body):
        if body["messages"][0]["role"] == "system":
            return error(400, "System role not supported")
        first, *later = body["messages"]
        system = next(filter(first["content"].startswith, systems), "")
        turns = [("system", system), ("user", first["content"].removeprefix(f"{system}\n\n"))]
        return respond(body | {"messages": [*({"role": role, "content": text} for role, text in turns), *later]})

    server.script = gemma
    assert files(generate()) == files(clean) == files(generate(max_calls=0, fresh=True))


@pytest.mark.skipif(find_spec("litellm") is not None, reason="LiteLLM would call the provider")
def test_a_provider_that_needs_litellm_names_it_first(routed):
    with pytest.raises(UserError, match=r'pip install "dspy\[litellm\]".*--base-url'):
        call(routed("mistral"))


def test_azure_gets_its_key_in_its_own_header(connected, server, monkeypatch):
    root = server.url.removesuffix("/v1")
    for name, value in {"AZURE_OPENAI_ENDPOINT": root, "AZURE_OPENAI_API_KEY": KEY, "DS2DSPY_API_KEY": KEY}.items():
        monkeypatch.setenv(name, value)
    output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "4"}]}]
    server.script = in_turn(web.json_response({"object": "response", "status": "completed", "output": output}), "4")
    assert call(connected("azure/mine", base_url=None)).text == "4"
    assert call(connected(base_url=f"{root}/openai/deployments/mine?api-version=2024-10-21")).text == "4"
    assert [headers["api-key"] for headers in server.headers] == [KEY, KEY]


def test_a_console_with_a_small_code_page(server, tmp_path, monkeypatch):
    server.script = lambda body: "So 2 + 2 → 4.\nAnswer: 4" if is_answering(body) else None
    monkeypatch.setattr(sys, "stdout", TextIOWrapper(written := BytesIO(), "cp1252", write_through=True))
    assert (
        main(["preview", "gsm8k", "--model", "teacher", "--base-url", server.url, "--out", str(tmp_path), "--no-key"])
        == 0
    )
    assert rb"\u2192" in written.getvalue()
