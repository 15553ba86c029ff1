from pydantic_ai import Agent, ToolOutput

from tests.integration.frameworks.desks.common import (
    QUESTION,
    Resolution,
    find_order,
    refund,
    refunds_prompt,
    triage_prompt,
)


def transfer_to_refunds() -> str:
    """Hand the customer to the refunds desk."""
    return "refunds"


async def resolve(customer, stream):
    handoff = ToolOutput(transfer_to_refunds, name="transfer_to_refunds")
    triage = Agent(
        "openai:large", instructions=triage_prompt(customer), tools=[find_order], output_type=handoff
    )
    refunds = Agent(
        "openai:large", instructions=refunds_prompt(customer), tools=[refund], output_type=Resolution
    )

    async def run(agent, *prompt, **options):
        if not stream:
            result = await agent.run(*prompt, **options)
            return result.output, result.all_messages()
        async with agent.run_stream(*prompt, **options) as streamed:
            return await streamed.get_output(), streamed.all_messages()

    _, history = await run(triage, QUESTION)
    resolution, _ = await run(refunds, message_history=history)
    return resolution
