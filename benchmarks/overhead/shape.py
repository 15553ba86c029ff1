"""The work that every contestant does: one chat call, or a graph of eight."""

MODEL = "instant"
PACED = "paced"  # as the last message, asks the backend for a slow stream
CHUNKS, CHUNK_SECONDS = 200, 0.01

# Each step's parents, in an order that can be run.
GRAPH: dict[str, tuple[str, ...]] = {
    "plan": (),
    "left": ("plan",),
    "middle": ("plan",),
    "right": ("plan",),
    "merge": ("left", "middle", "right"),
    "facts": ("merge",),
    "tone": ("merge",),
    "answer": ("facts", "tone"),
}
LAST = "answer"
RUN_PATH = "/v1/workflows/graph/runs"
CHAT_PATH, RESPONSES_PATH, MESSAGES_PATH = "/v1/chat/completions", "/v1/responses", "/v1/messages"
MATCHED_STEPS = 200
ANSWER = "The wagon is on track four."


def prompt(step: str, question: str, said: list[str]) -> str:
    return " ".join([f"Do {step} for", question, *said])


def instructions(desk: int, today: str) -> str:
    """The system prompt of one of many steps, which differ in one word."""
    rules = "Answer in the customer's language. Never promise a time that the timetable does not show. " * 5
    return f"You work at desk {desk} of a goods yard. Today is {today}. {rules}"
