"""Checks `spec.conversation`."""

from shunter.spec.graph.reading import Reader


def check_conversation(reader: Reader) -> None:
    spec, path = reader.spec, ("spec", "conversation")
    if spec.conversation is None:
        return
    reader.positive(spec.conversation.expiry, (*path, "expiry"), "the expiry")
    inputs, values = {item.name: item for item in spec.inputs}, spec.conversation.values
    reader.known(
        values, [output.name for output in spec.outputs], (*path, "values"), "conversation", "an output"
    )
    for name in reader.known(values, inputs, (*path, "values"), "conversation", "a declared input"):
        if inputs[name].default is None:
            message = f'input "{name}" needs a default, which is its value when a conversation begins'
            reader.report((*path, "values", values.index(name)), message)
