"""Small applications whose prompts are laid out as agent frameworks lay them out. The wording is our own."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.optimize.prompts import Kind, prose

_STORE = [prose(random.Random(number), 3) for number in range(40)]
_FACTS = (
    "Prefers delivery in the morning.",
    "Has a dog that is afraid of couriers.",
    "Reply in short sentences, they asked last time.",
    "Bought an oak table last spring.",
    "Lives on the fourth floor with no lift.",
)


def _offering(*names: str) -> dict[str, Any]:
    return {"tools": [{"type": "function", "function": {"name": name}} for name in names]}


def _documents(rng: random.Random) -> str:
    return "\n\n".join(rng.sample(_STORE, 3))


def _sometimes(layout: str, texts: Sequence[str]) -> Callable[[random.Random], str]:
    """Half of the calls have the layout, around one or two of the texts."""
    return lambda rng: layout.format("\n- ".join(rng.sample(texts, rng.randint(1, 2)))) * rng.randint(0, 1)


def _react(tools: dict[str, str]) -> Kind:
    listed = "\n".join(f"{name}(query: str) - {use}" for name, use in tools.items())
    return Kind(
        "",
        f"Answer the question as well as you can. These tools are at hand:\n\n{listed}\n\n"
        "Keep to this format:\n\nQuestion: what you were asked\nThought: consider what to do next\n"
        f"Action: one of [{', '.join(tools)}]\nAction Input: what the tool is given\n"
        "Observation: what the tool gave back\nFinal Answer: the answer to the question\n\n"
        "Today is {date}. Begin!\n\nQuestion: ({user}) {question}\nThought:",
    )


def _handoff(instructions: str, *tools: str) -> Kind:
    return Kind(
        "# System context\nYou are one of several agents that pass a conversation between them. To hand it "
        "over, call a function named `transfer_to_<agent>`. Do not mention a transfer to the user.\n"
        f"{instructions}\nThe passenger is {{user}}. Today is {{date}}.",
        body=_offering(*tools),
    )


def _crew(role: str, story: str, goal: str, task: str, expected: str) -> Kind:
    return Kind(
        f"You are {role}. {story}\nYour own goal is: {goal}\nGive your best answer in exactly this format:"
        "\n\nThought: I can now answer\nFinal Answer: the whole of your answer.",
        f"\nCurrent Task: {task} The client is {{user}}, and the date is {{date}}.\n\n"
        f"These are the criteria for your final answer: {expected}\nYou MUST return all of the content."
        "\n\nThis is the context that you have:\n{question}\n\nBegin! Do your very best.\n\nThought:",
    )


def _shots(labels: Sequence[str], *, picked: bool) -> Callable[[random.Random], str]:
    pool = [
        f"Input: {prose(random.Random(f'{labels}{at}'), 1)}\nOutput: {labels[at % len(labels)]}"
        for at in range(12)
    ]
    return lambda rng: "\n\n".join(rng.sample(pool, 3) if picked else pool[:4])


_RESEARCHER = "Market Researcher", "You have spent years reading trade journals.", "Find what buyers want"
_ASSISTANT = "You are the assistant of a furniture shop. Today is {date}. You are talking to {user}."
_SIGNATURE = (
    "Your input fields are:\n1. `{0}` (str)\nYour output fields are:\n1. `reasoning` (str)\n2. `{1}` (str)\n"
    "Every exchange is laid out as follows.\n\n[[ ## {0} ## ]]\n\n[[ ## {1} ## ]]\n\n[[ ## completed ## ]]\n"
    "Within this layout, your objective is:\n        {2}"
)
_AROUND = "Excerpts are below.\n---------------------\n{text}\n---------------------\n"
_TAGGED = (
    "<role>You review pull requests for a small team.</role>\n<user>{user}</user>\n<date>{date}</date>\n"
    "<instructions>\nRead the whole change first.\nName the file and the line of each remark.\n{more}"
    "</instructions>"
)

STYLES: dict[str, list[Kind]] = {
    "ReAct agents that list their tools in the message": [
        _react({"search": "Looks things up on the web.", "calculator": "Does arithmetic exactly."}),
        _react({"orders": "Fetches an order by its number.", "stock": "Tells what a warehouse holds."}),
    ],
    "handoffs between agents": [
        _handoff("You are a triage agent. Pass each request on.", "transfer_to_faq", "transfer_to_seats"),
        _handoff("You are an FAQ agent. Look the answer up.", "faq_lookup", "transfer_to_triage"),
        _handoff("You are a seating agent. Ask which seat is wanted.", "set_seat", "transfer_to_triage"),
    ],
    "a crew with a role that has two tasks": [
        _crew(*_RESEARCHER, "Gather the latest trends in lighting.", "A list of ten points."),
        _crew(*_RESEARCHER, "Compare the prices of our three rivals.", "A table with a row for each."),
        _crew("Copy Writer", "You make dull things lively.", "Win readers", "Write a post.", "Some prose."),
    ],
    "retrieval, with the question rewritten first": [
        Kind(
            "Given the chat so far, rewrite the last question so that it stands alone. Do not answer it.\n"
            "User: {user}. Date: {date}."
        ),
        Kind(
            "You answer questions from retrieved passages. If they do not say, admit it.\n"
            "User: {user}. Date: {date}.\n{text}",
            text=_sometimes("Use these passages where they help.\n\nContext:\n- {}", _STORE),
        ),
    ],
    "retrieval that answers and then refines": [
        Kind(
            "You are a trusted system for questions and answers. It is {date}.",
            _AROUND + "Using only the excerpts, answer the query.\nQuery from {user}: {question}\nAnswer:",
            text=_documents,
        ),
        Kind(
            "You are a trusted system for questions and answers. It is {date}.",
            _AROUND + "Using only the excerpts, answer the query.\nRevise the earlier answer if they add to "
            "it, and else repeat it.\nQuery from {user}: {question}\nEarlier answer: {id}\nAnswer:",
            text=_documents,
        ),
    ],
    "few-shot prompts with fixed examples": [
        Kind("", "{text}\n\nInput: {question} ({user}, {date})\nOutput:", text=_shots(one, picked=False))
        for one in (("happy", "angry"), ("billing", "shipping", "other"))
    ],
    "few-shot prompts with examples picked for each call": [
        Kind(f"{job} It is {{date}}. The writer is {{user}}.\n\n{{text}}", text=_shots(one, picked=True))
        for job, one in (
            ("Label the mood of the input.", ("happy", "angry")),
            ("Label the department that should get the input.", ("billing", "shipping")),
        )
    ],
    "an assistant with a memory that may be empty": [
        Kind(
            _ASSISTANT + " Answer their questions about orders.\n{text}",
            text=_sometimes("You remember these things. Use them when they matter.\n- {}", _FACTS),
        ),
        Kind("Extract the facts that are worth keeping from this chat with {user} on {date}."),
    ],
    "typed signatures": [
        Kind(
            _SIGNATURE.format(given, wanted, objective),
            f"[[ ## {given} ## ]]\n{{question}} ({{user}}, {{date}})\n\nRespond with the output fields, "
            f"from `[[ ## reasoning ## ]]` to `[[ ## {wanted} ## ]]`.",
        )
        for given, wanted, objective in (
            ("question", "query", "Given the fields `question`, produce the fields `query`."),
            ("question", "answer", "Given the fields `question`, produce the fields `answer`."),
            ("ticket", "topic", "Sort the ticket by its topic."),
        )
    ],
    "a supervisor whose workers add to one prompt": [
        Kind(f"You work with other assistants towards one answer. Today is {{date}}; {{user}} asked.{more}")
        for more in (
            "",
            " You should only do research, and leave the charts to a colleague.",
            " Produce a chart from the figures that you are given.",
        )
    ],
    "an agent that is given one more tool to act with": [
        Kind(_ASSISTANT, body=_offering("find_order", "read_policy")),
        Kind(_ASSISTANT, body=_offering("find_order", "read_policy", "refund")),
    ],
    "instructions in tags, with a stricter second pass": [
        Kind(_TAGGED.replace("{more}", more), "<diff>\n{question}\n</diff>")
        for more in ("", "Flag only what could let an attacker in, and rate each flaw.\n")
    ],
}
