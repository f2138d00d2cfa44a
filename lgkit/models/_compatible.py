"""The model for a server that speaks OpenAI's protocol. Importing this module is slow."""

from typing import Any

import langchain_openai


# It keeps the name, which is part of the key under which saved runs have their replies.
class ChatOpenAI(langchain_openai.ChatOpenAI):
    """Asks for structured output as a tool call, since some servers refuse `json_schema`."""

    def with_structured_output(self, schema: Any = None, **options: Any) -> Any:
        return super().with_structured_output(schema, **{"method": "function_calling", **options})
