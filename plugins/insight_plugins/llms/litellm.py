"""Any model that LiteLLM knows, or an OpenAI-compatible server."""

import copy
import logging
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import httpx
import tenacity
from pydantic import Field, field_validator

from insight_toolkit import api
from insight_toolkit.api import Llm, LlmError, Message

logger = logging.getLogger(__name__)

MAX_RETRY_DELAY_SECONDS = 60

# Without these, importing LiteLLM fetches a price list and loads any .env file that it finds.
_OFFLINE_ENVIRONMENT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
}
# A server's own error text is never shown, because it may quote the key.
_STATUS_MESSAGES = {
    400: "The request was rejected. Check the options model, written PROVIDER/MODEL, and max_tokens.",
    401: "Its key is missing or wrong. Set the provider's variable, such as OPENAI_API_KEY.",
    402: "The account has no credit left.",
    403: "The key has no permission to use it.",
    404: "The server has no such model. Check its name and the URL, which usually ends in /v1.",
    408: "It did not answer in time. Raise the option timeout.",
    413: "The prompt is too long for its context window.",
    429: "The server's rate limit was reached.",
}
_KEY_FOR_API_BASE = (
    "The server requires a key, and none is sent to the option api_base. "
    "Remove that option, and set OPENAI_API_BASE and OPENAI_API_KEY."
)
_compute_backoff = tenacity.wait_exponential_jitter(max=MAX_RETRY_DELAY_SECONDS)


class _RejectedRequestError(LlmError):
    """The server or LiteLLM does not accept a parameter of the request."""


class LiteLlm(Llm):
    class Options(api.Options):
        model: str = Field(min_length=1)
        """As LiteLLM names it: PROVIDER/MODEL. Keys come from the provider's usual environment variable."""
        api_base: str | None = None
        """An OpenAI-compatible server, such as http://localhost:8000/v1. No credential is sent to it: for a
        server that needs a key, omit this option and set OPENAI_API_BASE and OPENAI_API_KEY."""
        max_tokens: int | None = Field(None, ge=1)
        """The maximum reply length, including reasoning tokens. By default, the provider's limit applies."""
        timeout: float = Field(120, gt=0)
        """The timeout of each attempt, in seconds."""
        retries: int = Field(2, ge=0, le=10)
        """Additional attempts after a rate limit, a timeout, a connection error or a server error."""

        @field_validator("model")
        @classmethod
        def _reject_url(cls, model: str) -> str:
            if "://" in model:
                raise ValueError("model must not contain a URL: use api_base")
            return model

        @field_validator("api_base")
        @classmethod
        def _validate_api_base(cls, url: str | None) -> str | None:
            if url is not None:
                parts = urlsplit(url)
                if parts.scheme not in ("http", "https") or not parts.hostname:
                    raise ValueError("api_base must start with http:// or https://")
                if "@" in parts.netloc or parts.query:
                    raise ValueError(
                        "api_base is saved with the run, so it must contain no password or query"
                    )
            return url

    def __init__(self, options: Options) -> None:
        self.options = options
        self._accepts_schema = True

    def complete(self, messages: Sequence[Message]) -> str:
        return self._request_reply(messages)

    def complete_json(self, messages: Sequence[Message], schema: Mapping[str, Any]) -> str:
        if self._accepts_schema:
            json_schema = {"name": "reply", "schema": copy.deepcopy(schema), "strict": True}
            try:
                return self._request_reply(
                    messages, response_format={"type": "json_schema", "json_schema": json_schema}
                )
            except _RejectedRequestError:
                logger.warning("The request with a JSON schema was rejected. Retrying without one.")
                self._accepts_schema = False
        return self.complete(messages)

    def _request_reply(self, messages: Sequence[Message], **parameters: Any) -> str:
        options = self.options
        request: dict[str, Any] = {"messages": [dict(message) for message in messages], **parameters}
        if options.max_tokens:
            request["max_tokens"] = options.max_tokens
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(options.retries + 1),
            wait=_get_retry_delay,
            before_sleep=lambda state: logger.warning(
                "The request failed. Retrying in %.0f s.", state.upcoming_sleep
            ),
            reraise=True,
        )
        try:
            choice = retrying(self._call_api_base if options.api_base else self._call_litellm, request)
            finish_reason, text = (
                choice.get("finish_reason"),
                (choice["message"].get("content") or "").strip(),
            )
        except Exception as error:
            message = self._describe_error(error)
            is_rejected = message == _STATUS_MESSAGES[400] or _get_status(error) == 422
            raise (_RejectedRequestError if is_rejected else LlmError)(message) from None
        if finish_reason == "length" and options.max_tokens:
            raise LlmError(
                f"Its reply was cut off at {options.max_tokens} tokens. Raise the option max_tokens."
            )
        if finish_reason == "length":
            raise LlmError(
                "Its reply was cut off at the provider's default limit. Set the option max_tokens."
            )
        if finish_reason == "content_filter":
            raise LlmError("Its reply was blocked by the provider's content filter.")
        if not text:
            raise LlmError("Its reply was empty.")
        return _redact_keys(text)

    def _call_api_base(self, request: dict[str, Any]) -> dict[str, Any]:
        # A config may be untrusted, and LiteLLM's client adds headers and account ids from the environment.
        response = httpx.post(
            f"{str(self.options.api_base).rstrip('/')}/chat/completions",
            json={"model": self.options.model.removeprefix("openai/"), **request},
            timeout=self.options.timeout,
        )
        return response.raise_for_status().json()["choices"][0]

    def _call_litellm(self, request: dict[str, Any]) -> dict[str, Any]:
        for name, value in _OFFLINE_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        import litellm

        litellm.suppress_debug_info = True
        # LiteLLM's own retries cover only some providers, and would multiply those of `complete`.
        response = litellm.completion(
            self.options.model, timeout=self.options.timeout, max_retries=0, **request
        )
        return response.choices[0].model_dump()

    def _describe_error(self, error: Exception) -> str:
        status, error_type = _get_status(error), type(error).__name__
        if error_type == "ContextWindowExceededError" or (
            status == 400 and isinstance(error, httpx.HTTPStatusError) and "context" in error.response.text
        ):
            status = 413
        if status in (401, 403) and self.options.api_base:
            return _KEY_FOR_API_BASE
        if status in _STATUS_MESSAGES:
            return _STATUS_MESSAGES[status]
        cause = f"HTTP {status}" if isinstance(error, httpx.HTTPStatusError) else error_type
        return f"The server could not be reached or gave no valid answer ({cause})."


def _get_status(error: BaseException) -> int:
    """Return the HTTP status of an httpx or LiteLLM `error`, or 0. A timeout is 408, as in LiteLLM."""
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code
    return 408 if isinstance(error, httpx.TimeoutException) else getattr(error, "status_code", None) or 0


def _is_transient(error: BaseException) -> bool:
    status = _get_status(error)
    return status in (408, 429) or status >= 500 or isinstance(error, httpx.TransportError)


def _get_retry_delay(state: tenacity.RetryCallState) -> float:
    """Return the seconds in the response's Retry-After header, or else an exponential backoff."""
    error = state.outcome.exception() if state.outcome else None
    response = error.response if isinstance(error, httpx.HTTPStatusError) else None
    headers = response.headers if response else getattr(error, "litellm_response_headers", None) or {}
    delay = headers.get("retry-after", "")
    return min(int(delay), MAX_RETRY_DELAY_SECONDS) if delay.isdecimal() else _compute_backoff(state)


def _redact_keys(text: str) -> str:
    """Remove the environment's secrets from `text`: replies are saved, and a server may echo a header."""
    secrets = [value for name, value in os.environ.items() if re.search(r"KEY|TOKEN|SECRET|PASSWORD", name)]
    secrets += re.findall(r"(\S+) *$", os.environ.get("OPENAI_CUSTOM_HEADERS", "").replace(":", " "), re.M)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= 8:
            text = text.replace(secret, "[key]")
    return text
