"""The chat example as it is written, with only its URLs changed, through the OpenAI SDK."""

from openai import AsyncOpenAI

from tests.integration.test_examples import example, fleet
from tests.support.rig import a_rig


async def test_the_chat_agent_streams_and_remembers():
    async with (
        a_rig(collector=True) as rig,
        AsyncOpenAI(base_url=f"{rig.url}/v1", api_key="unused") as client,
    ):
        rig.apply(example("chat", "http://orders", rig.tool_url), *fleet(**rig.urls))
        rig.answers["I am Ann."] = greeting = " ".join(["Hello, Ann, and welcome to the goods yard."] * 6)
        stream = await client.chat.completions.create(
            model="workflow:chat",
            messages=[{"role": "user", "content": "I am Ann."}],
            extra_body={"shunter": {"conversation": "c-17"}},
            stream=True,
        )
        pieces = [text async for chunk in stream for one in chunk.choices if (text := one.delta.content)]
        assert "".join(pieces) == greeting
        assert len(pieces) > 5

        await client.responses.create(model="workflow:chat", input="Who am I?", conversation="c-17")
        sent = [request for sim in rig.sims.values() for request in sim.requests][-1]["messages"]
        assert [message["content"] for message in sent[1:]] == ["I am Ann.", greeting, "Who am I?"]
