from agents import Agent, Runner, function_tool

from tests.integration.frameworks.desks.common import (
    QUESTION,
    Resolution,
    find_order,
    refund,
    refunds_prompt,
    triage_prompt,
)


async def resolve(customer, stream):
    refunds = Agent(
        "refunds",
        instructions=refunds_prompt(customer),
        model="large",
        tools=[function_tool(refund)],
        output_type=Resolution,
    )
    triage = Agent(
        "triage",
        instructions=triage_prompt(customer),
        model="large",
        tools=[function_tool(find_order)],
        handoffs=[refunds],
    )
    if not stream:
        return (await Runner.run(triage, QUESTION)).final_output
    result = Runner.run_streamed(triage, QUESTION)
    async for _ in result.stream_events():
        pass
    return result.final_output
