"""A language model provider. Until you connect a model in `complete`, it answers with a fixed text."""

from collections.abc import Sequence

from insight_toolkit import api


class Template(api.Llm):
    class Options(api.Options):
        # Options are saved in the run directory, so read keys from the environment instead.
        model: str = "none"
        """The name of the model. `insight explain --llm` sets it."""

    def __init__(self, options: Options) -> None:
        self.model = options.model

    def complete(self, messages: Sequence[api.Message]) -> str:
        # Call your model here, and raise api.LlmError when it gives no usable reply.
        return f"No model is connected to Template yet. It was sent {len(messages)} messages."
