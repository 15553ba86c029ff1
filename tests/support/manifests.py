"""Small manifests, as text. What is passed in starts on line 5, or on line 7 for a step."""

from shunter.spec.kinds.examples import EXAMPLES

CLEAN = "---\n".join(EXAMPLES.values())


def an_object(kind, spec, metadata="{name: a}"):
    return (
        f"apiVersion: shunter.dev/v1alpha1\nkind: {kind}\nmetadata: {metadata}\nspec:\n{_indented(spec, 2)}"
    )


def a_backend(more="", url="http://a/v1", metadata="{name: a}"):
    return an_object("ModelBackend", f"{more}\nurl: {url}\nmodel: m", metadata)


def a_profile(skill):
    return an_object("Profile", f"skills: [{{skill: s, accuracy: 0.5, {skill}}}]\nbackend: a")


def a_workflow(steps="- {name: a, value: 1}", more="", outputs="[{name: out, value: steps.a.output}]"):
    return an_object("AgentWorkflow", f"outputs: {outputs}\nsteps:\n{_indented(steps, 2)}{more}")


def a_step(fields):
    """A workflow whose one step has `fields` from line 8."""
    return a_workflow(f"- name: a\n{_indented(fields, 2)}")


def _indented(text, width):
    return "".join(f"{' ' * width}{line}\n" for line in text.splitlines())
