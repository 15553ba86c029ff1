"""The real clients of the three APIs, asked in one way. Each is imported when it is first used."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib import import_module


@dataclass
class Answer:
    text: str
    input_tokens: int
    output_tokens: int
    arguments: list  # of each tool call


class _Sdk:
    def __init__(self, module, client):
        self.module, self.client = module, client

    @classmethod
    @asynccontextmanager
    async def at(cls, router):
        module = import_module(cls.package)
        client = getattr(module, cls.client_class)(base_url=router + cls.path, api_key="none", max_retries=0)
        async with client:
            yield cls(module, client)


class OpenAi(_Sdk):
    package, client_class, path = "openai", "AsyncOpenAI", "/v1"

    def answering_with(self, schema):
        return {"text": {"format": {"type": "json_schema", "name": "answer", "schema": schema}}}

    def calling(self, name, schema):
        return {
            "tools": [{"type": "function", "name": name, "parameters": schema, "strict": True}],
            "tool_choice": "required",
        }

    async def ask(self, model, prompt, stream, limit=64, **more):
        request = {"model": model, "input": prompt, "max_output_tokens": limit} | more
        if stream:
            events = [event async for event in await self.client.responses.create(**request, stream=True)]
            text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
            response = events[-1].response
        else:
            response = await self.client.responses.create(**request)
            text = response.output_text
        calls = [json.loads(item.arguments) for item in response.output if item.type == "function_call"]
        return Answer(text, response.usage.input_tokens, response.usage.output_tokens, calls)


class OpenAiChat(OpenAi):
    def answering_with(self, schema):
        return {
            "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        }

    def calling(self, name, schema):
        tool = {"type": "function", "function": {"name": name, "parameters": schema, "strict": True}}
        return {"tools": [tool], "tool_choice": "required"}

    async def ask(self, model, prompt, stream, limit=64, **more):
        request = {
            "model": model,
            "messages": [{"role": "user", "content": prompt}],
            "max_tokens": limit,
        } | more
        completions = self.client.chat.completions
        if stream:
            async with completions.stream(**request, stream_options={"include_usage": True}) as events:
                reply = (await events.until_done()).current_completion_snapshot
        else:
            reply = await completions.create(**request)
        said, usage = reply.choices[0].message, reply.usage
        calls = [json.loads(call.function.arguments) for call in said.tool_calls or ()]
        return Answer(said.content or "", usage.prompt_tokens, usage.completion_tokens, calls)


class Anthropic(_Sdk):
    package, client_class, path = "anthropic", "AsyncAnthropic", ""

    def answering_with(self, schema):
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}

    def calling(self, name, schema):
        return {
            "tools": [{"name": name, "input_schema": schema, "strict": True}],
            "tool_choice": {"type": "any"},
        }

    async def ask(self, model, prompt, stream, limit=64, **more):
        request = {
            "model": model,
            "messages": [{"role": "user", "content": prompt}],
            "max_tokens": limit,
        } | more
        if stream:
            async with self.client.messages.stream(**request) as events:
                message = await events.get_final_message()
        else:
            message = await self.client.messages.create(**request)
        text = "".join(block.text for block in message.content if block.type == "text")
        calls = [block.input for block in message.content if block.type == "tool_use"]
        return Answer(text, message.usage.input_tokens, message.usage.output_tokens, calls)
