import json
import logging
import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from llm_server import HANG, completion, failure, serve_replies

from insight_toolkit import registry, testing
from insight_toolkit.api import LlmError, UserError

pytestmark = pytest.mark.filterwarnings("ignore:.*ReadOnly")  # From LiteLLM's Gemini types.
KEY = "sk-test-0123456789abcdef"
MESSAGES = [{"role": "user", "content": "Hello"}]
MODELS = {"api_base": "openai/m", "openai": "openai/m", "anthropic": "anthropic/m", "gemini": "gemini/m"}


def create_llm(**options):
    return registry.create_component("llm", "litellm", {"model": "openai/m", **options})


def make_response(provider, text="Hi", is_truncated=False):
    """Return a successful response in the wire format of `provider`."""
    if provider == "anthropic":
        body = {
            "content": [{"type": "text", "text": text}],
            "stop_reason": "max_tokens" if is_truncated else "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 1},
            "model": "m",
            "id": "1",
            "role": "assistant",
            "type": "message",
        }
    elif provider == "gemini":
        content = {"role": "model", "parts": [{"text": text}]}
        body = {
            "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if is_truncated else "STOP"}],
            "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
        }
    else:
        return completion(text, "length" if is_truncated else "stop")
    return 200, json.dumps(body)


@pytest.fixture
def connect(monkeypatch):
    """Return a context manager that yields a mock server of `provider`, and a model that calls it."""

    @contextmanager
    def connect_provider(provider, *script, retry_after="0", **options):
        with serve_replies(*script, retry_after=retry_after) as server:
            for prefix in ("OPENAI", "ANTHROPIC", "GEMINI"):
                monkeypatch.setenv(f"{prefix}_API_KEY", KEY)
                monkeypatch.setenv(f"{prefix}_API_BASE", server.url)
                monkeypatch.setenv(f"{prefix}_BASE_URL", server.url)
            if provider == "api_base":
                options["api_base"] = server.url
            yield server, create_llm(**{"model": MODELS[provider], **options})

    return connect_provider


@pytest.mark.parametrize("rule", testing.rules("llm"), ids=str)
def test_conformance(rule):
    with serve_replies(completion("Hi")) as server:
        rule.check("litellm", {"model": "m", "api_base": server.url + "/"})
    assert server.requests[0]["path"] == "/v1/chat/completions"


@pytest.mark.parametrize("provider", MODELS)
def test_rate_limits_and_server_errors_are_retried(connect, provider):
    with connect(provider, failure(429), failure(503), make_response(provider)) as (server, llm):
        assert llm.complete(MESSAGES) == "Hi"
    assert server.requests == [server.requests[0]] * 3


@pytest.mark.parametrize("provider", MODELS)
@pytest.mark.parametrize(
    ("status", "request_count", "cause"),
    [
        (429, 2, "rate limit"),
        (500, 2, "no valid answer"),
        (404, 1, "no such model"),
        (401, 1, "OPENAI_API_KEY"),
    ],
)
def test_only_transient_errors_are_retried_and_only_retries_times(
    connect, provider, status, request_count, cause
):
    with connect(provider, failure(status), retries=1) as (server, llm), pytest.raises(LlmError, match=cause):
        llm.complete(MESSAGES)
    assert len(server.requests) == request_count


@pytest.mark.parametrize("provider", MODELS)
@pytest.mark.parametrize(("retry_after", "low", "high"), [("7", 7, 7), ("86400", 60, 60), ("soon", 1, 2)])
def test_the_retry_delay_follows_retry_after(connect, monkeypatch, provider, retry_after, low, high):
    delays = []
    with connect(provider, failure(429), make_response(provider), retry_after=retry_after) as (_, llm):
        monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=delays.append))
        llm.complete(MESSAGES)
    assert len(delays) == 1
    assert low <= delays[0] <= high


@pytest.mark.parametrize("provider", MODELS)
def test_a_timeout_is_retried_and_reported(connect, monkeypatch, provider):
    delays = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=delays.append))
    with (
        connect(provider, HANG, timeout=0.1, retries=1) as (_, llm),
        pytest.raises(LlmError, match="in time"),
    ):
        llm.complete(MESSAGES)
    assert len(delays) == 1


@pytest.mark.parametrize("provider", ["api_base", "openai", "gemini"])
@pytest.mark.parametrize("options", [{}, {"max_tokens": 8192}])
def test_max_tokens_is_sent_only_if_set(connect, provider, options):
    with connect(provider, make_response(provider), **options) as (server, llm):
        llm.complete(MESSAGES)
    request = server.requests[0]
    limit = request.get("max_tokens", request.get("generationConfig", {}).get("max_output_tokens"))
    assert limit == options.get("max_tokens")


@pytest.mark.parametrize("provider", MODELS)
@pytest.mark.parametrize("text", ["", '{"statements": ['])
@pytest.mark.parametrize(("options", "remedy"), [({}, "Set the option"), ({"max_tokens": 5}, "at 5 tokens")])
def test_a_truncated_reply_is_rejected(connect, provider, text, options, remedy):
    response = make_response(provider, text, is_truncated=True)
    with connect(provider, response, **options) as (_, llm), pytest.raises(LlmError, match=remedy):
        llm.complete(MESSAGES)


@pytest.mark.parametrize("provider", ["api_base", "openai"])
@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (completion(" "), "empty"),
        (completion(None), "empty"),
        (completion("I can", "content_filter"), "content filter"),
        (failure(400, "This model's maximum context length is 8 tokens."), "too long"),
        (failure(400), "rejected"),
        ((200, '{"choices": [{"mess'), "no valid answer"),
        ((200, "{}"), "no valid answer"),
        ((502, "<html>"), "no valid answer"),
    ],
)
def test_each_failure_is_named(connect, provider, response, cause):
    with connect(provider, response, retries=0) as (server, llm), pytest.raises(LlmError, match=cause):
        llm.complete(MESSAGES)
    assert len(server.requests) == 1


@pytest.mark.parametrize("model", ["openai/m", "m", "anthropic/m"])
def test_no_credential_from_the_environment_is_sent_to_api_base(connect, monkeypatch, model):
    for name in ("ORG_ID", "ORGANIZATION", "PROJECT_ID", "PROJECT", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway-Key: {KEY}\nAuthorization: Bearer {KEY}")
    with connect("api_base", completion("Hi"), model=model) as (server, llm):
        llm.complete(MESSAGES)
    assert KEY not in str(server.requests[0])
    assert server.requests[0]["model"] == model.removeprefix("openai/")


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_the_key_is_sent_to_the_provider_and_appears_in_no_output(
    connect, monkeypatch, provider, caplog, capfd
):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: Bearer gateway-password")
    echo = make_response(provider, f"{KEY} gateway-password")
    with connect(provider, failure(503, KEY), echo, failure(401, f"Wrong key {KEY}")) as (server, llm):
        assert llm.complete(MESSAGES) == "[key] [key]"
        with pytest.raises(LlmError, match="key is missing or wrong") as caught:
            llm.complete(MESSAGES)
    assert KEY in str(server.requests[0])
    assert KEY not in str([caught.value, caplog.text, capfd.readouterr()])


@pytest.mark.slow
def test_litellm_is_imported_on_first_use_in_offline_mode_and_ignores_dotenv(connect, tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1")
    script = f"""
import os, sys
from insight_toolkit import registry
llm = registry.create_component("llm", "litellm", {{"model": "openai/m"}})
assert "litellm" not in sys.modules
assert llm.complete({MESSAGES}) == "Hi"
from litellm.litellm_core_utils.offline_mode import is_offline_mode
assert is_offline_mode() and "FROM_DOTENV" not in os.environ
"""
    with connect("openai", completion("Hi")):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "huggingface/http://127.0.0.1:1"},
        {"api_base": "127.0.0.1:1"},
        {"api_base": f"http://me:{KEY}@127.0.0.1:1"},
        {"api_base": f"http://127.0.0.1:1?key={KEY}"},
        {"api_key": KEY},
        {"max_tokens": 0},
    ],
)
def test_invalid_options_are_rejected_without_showing_secrets(options):
    with pytest.raises(UserError) as caught:
        create_llm(**options)
    assert KEY not in str(caught.value)


SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "string"}},
    "required": ["answer"],
    "additionalProperties": False,
}


@pytest.mark.parametrize("provider", ["api_base", "openai"])
def test_a_schema_is_sent_as_the_response_format(provider, connect):
    with connect(provider, completion("{}")) as (server, llm):
        assert llm.complete_json(MESSAGES, SCHEMA) == "{}"
    assert server.requests[0]["response_format"]["json_schema"]["schema"] == SCHEMA


def test_a_server_that_rejects_the_schema_is_not_sent_it_again(connect):
    with connect("api_base", failure(400), completion("{}")) as (server, llm):
        assert [llm.complete_json(MESSAGES, SCHEMA) for _ in range(2)] == ["{}", "{}"]
    assert ["response_format" in request for request in server.requests] == [True, False, False]
