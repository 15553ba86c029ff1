from anthropic import AsyncAnthropic, beta_async_tool

from tests.integration.frameworks.desks import common
from tests.integration.frameworks.desks.common import QUESTION, Resolution, refunds_prompt, triage_prompt


@beta_async_tool
async def find_order(order: int) -> str:
    """Say what an order holds."""
    return common.find_order(order)


@beta_async_tool
async def refund(order: int) -> str:
    """Pay an order back."""
    return common.refund(order)


@beta_async_tool
async def transfer_to_refunds() -> str:
    """Hand the customer to the refunds desk."""
    return "transferred"


async def resolve(customer, stream):
    messages = [{"role": "user", "content": QUESTION}]

    async def run(**agent):
        runner = client.beta.messages.tool_runner(
            model="large", max_tokens=256, messages=list(messages), stream=stream, **agent
        )
        async for turn in runner:
            message = await turn.get_final_message() if stream else turn
            if results := await runner.generate_tool_call_response():
                messages.extend([{"role": "assistant", "content": message.content}, results])
        return message

    async with AsyncAnthropic() as client:
        await run(system=triage_prompt(customer), tools=[find_order, transfer_to_refunds], max_iterations=2)
        return (
            await run(system=refunds_prompt(customer), tools=[refund], output_format=Resolution)
        ).parsed_output
