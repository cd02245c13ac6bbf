"""A chat model that runs in this process."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

from jinja2 import TemplateError
from pydantic import Field

from insight_toolkit import api
from insight_toolkit.api import Llm, LlmError, Message


class Transformers(Llm):
    class Options(api.Options):
        model: str = Field(min_length=1)
        """A Hugging Face Hub name or a directory, with a chat template and safetensors weights."""
        max_tokens: int = Field(2048, ge=1)
        """The maximum reply length, including reasoning tokens. The context window also limits it."""
        dtype: Literal["bfloat16", "float16", "float32"] = "bfloat16"
        """Of the weights. float32 takes twice the memory, and is faster on a CPU without bfloat16."""

    def __init__(self, options: Options) -> None:
        self.options = options

    @cached_property
    def _tokenizer_and_model(self) -> tuple[Any, Any]:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        name, use_cuda = self.options.model, torch.cuda.is_available()
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model: Any = AutoModelForCausalLM.from_pretrained(
            name,
            trust_remote_code=False,
            use_safetensors=True,
            dtype=getattr(torch, self.options.dtype),
        )
        return tokenizer, model.to("cuda" if use_cuda else "cpu")

    def complete(self, messages: Sequence[Message]) -> str:
        return self._generate_reply(messages, None)

    def complete_json(self, messages: Sequence[Message], schema: Mapping[str, Any]) -> str:
        return self._generate_reply(messages, schema)

    def _generate_reply(self, messages: Sequence[Message], schema: Mapping[str, Any] | None) -> str:
        try:
            tokenizer, model = self._tokenizer_and_model
        except (OSError, ValueError) as error:
            raise LlmError(f"It could not be loaded: {str(error).partition(chr(10))[0]}") from None
        if not tokenizer.chat_template:
            raise LlmError("It has no chat template. Choose an instruction-tuned model.")
        try:
            prompt = tokenizer.apply_chat_template(
                list(messages),
                add_generation_prompt=True,
                return_dict=True,
                return_tensors="pt",
                # A constrained reply has no room for reasoning.
                **({"enable_thinking": False} if schema else {}),
            ).to(model.device)
        except TemplateError as error:
            raise LlmError(f"Its chat template rejected the messages: {error}") from None
        prompt_length, max_tokens = prompt["input_ids"].shape[1], self.options.max_tokens
        context_length = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        limit = min(max_tokens, context_length - prompt_length) if context_length else max_tokens
        if limit < 1:
            raise LlmError(
                f"The prompt has {prompt_length:,} tokens, but its context window is {context_length:,}."
            )
        processors = []
        if schema:
            try:
                from insight_plugins.llms.constraints import SchemaConstraint
            except ModuleNotFoundError as error:
                raise LlmError(
                    f"It needs {error.name}: pip install 'insight-toolkit[transformers]'"
                ) from None
            processors.append(SchemaConstraint(tokenizer, model.generation_config.eos_token_id, schema))
        tokens = model.generate(**prompt, max_new_tokens=limit, do_sample=False, logits_processor=processors)
        reply = tokens[0, prompt_length:]
        if len(reply) == limit and int(reply[-1]) not in tokenizer.all_special_ids:
            remedy = "Raise the option max_tokens." if limit == max_tokens else "Its context window is full."
            raise LlmError(f"Its reply was cut off at {limit} tokens. {remedy}")
        if not (text := tokenizer.decode(reply, skip_special_tokens=True)).strip():
            raise LlmError("Its reply was empty.")
        return text
