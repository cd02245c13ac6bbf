"""The `transformers` provider on real weights. A model this small tests the integration, not the quality."""

import json

import jsonschema
import pytest
import torch

from insight_toolkit import registry, testing
from insight_toolkit.api import LlmError

pytestmark = pytest.mark.slow
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France? Answer in one sentence."}]


def create_llm(**options):
    return registry.create_component("llm", "transformers", {"model": MODEL, **options})


@pytest.fixture(scope="module")
def weights():
    return create_llm()._tokenizer_and_model


@pytest.fixture
def shared_weights(weights, monkeypatch):
    """Make every instance use one loaded model."""
    monkeypatch.setattr(type(create_llm()), "_tokenizer_and_model", weights)
    return weights


@pytest.mark.parametrize("rule", testing.rules("llm"), ids=str)
def test_conformance(rule, shared_weights):
    rule.check("transformers", {"model": MODEL, "max_tokens": 300})


def test_a_reply_is_complete_only_if_its_end_token_fits_in_max_tokens(shared_weights):
    reply = create_llm(max_tokens=50).complete(QUESTION)
    assert "Paris" in reply
    token_count = len(shared_weights[0].encode(reply)) + 1
    assert create_llm(max_tokens=token_count).complete(QUESTION) == reply
    with pytest.raises(LlmError, match="cut off at 2 tokens"):
        create_llm(max_tokens=2).complete(QUESTION)


def test_a_prompt_longer_than_the_context_window_is_rejected(shared_weights):
    with pytest.raises(LlmError, match="context window is 8,192"):
        create_llm().complete([{"role": "user", "content": "word " * 9000}])


def test_an_error_of_the_chat_template_is_reported(shared_weights, monkeypatch):
    monkeypatch.setattr(shared_weights[0], "chat_template", "{{ raise_exception('No system role') }}")
    with pytest.raises(LlmError, match="No system role"):
        create_llm().complete(QUESTION)


def test_a_directory_without_a_model_is_reported(tmp_path):
    with pytest.raises(LlmError, match="could not be loaded"):
        create_llm(model=str(tmp_path)).complete(QUESTION)


def test_weights_have_half_precision_and_a_constrained_reply_fits_its_schema(shared_weights):
    assert shared_weights[1].dtype == torch.bfloat16
    properties = {
        "city": {"enum": ["Paris", "Rome"]},
        "code": {"type": "string", "pattern": "^[A-Z]{2} > [0-9]$"},
    }
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    jsonschema.validate(json.loads(create_llm(max_tokens=40).complete_json(QUESTION, schema)), schema)
