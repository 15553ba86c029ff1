from langchain.agents import create_agent
from langchain.tools import tool

from tests.integration.frameworks.desks.common import (
    QUESTION,
    Resolution,
    find_order,
    refund,
    refunds_prompt,
    triage_prompt,
)


@tool(return_direct=True)
def transfer_to_refunds() -> str:
    """Hand the customer to the refunds desk."""
    return "transferred"


async def resolve(customer, stream):
    triage = create_agent(
        "openai:large", [find_order, transfer_to_refunds], system_prompt=triage_prompt(customer)
    )
    refunds = create_agent(
        "openai:large", [refund], system_prompt=refunds_prompt(customer), response_format=Resolution
    )

    async def run(agent, messages):
        if not stream:
            return await agent.ainvoke({"messages": messages})
        parts = agent.astream({"messages": messages}, stream_mode=["messages", "values"])
        return [part async for mode, part in parts if mode == "values"][-1]

    sorted_out = await run(triage, [{"role": "user", "content": QUESTION}])
    return (await run(refunds, sorted_out["messages"]))["structured_response"]
