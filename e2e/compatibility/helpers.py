"""Running either release, and comparing what they say."""

import json
import re
from pathlib import Path

from testbed.processes import closed_address, run
from tests.support.cli import save
from tests.support.factories import a_backend, a_workflow, llm, tool
from tests.support.processes import Process


class Simulator(Process):
    probe = "/health"

    def calls(self):
        return self.metric("vllm:request_success_total")


def shunter(release, *args, cwd=None):
    return json.loads(run(*release.command(), *args, "-o", "json", cwd=cwd).stdout)


def script(release, name, *args):
    return json.loads(run(*release.command("python"), Path(__file__).parent / "scripts" / name, *args).stdout)


def serving(release, folder, *flags):
    return Process(folder / "serve.log", "serve", "--data", folder / "data", *flags, release=release)


def pointed_at(model, path):
    """The manifests in that file, with the simulator in place of every server."""
    text = re.sub(r"http://[\w.:-]+", model.url, path.read_text())
    return re.sub(r"(?m)^( +model:) .*", r"\1 simulated", text)


def a_desk(model, folder):
    """Its output `reply` takes two model calls, and `order` fails."""
    workflow = a_workflow(
        llm("topic", "{{ inputs.message }}", "classify"),
        llm("reply", "{{ steps.topic.output }}"),
        tool("order", f"http://{closed_address()}/orders"),
        outputs=["topic", "reply", "order"],
        backends=["large"],
        capture={"content": True},
    )
    return save(folder / "desk.yaml", workflow, a_backend(url=f"{model.url}/v1", model="simulated"))


def lost(old, new, path=""):
    """Each place where `new` lacks or alters something of `old`. It may add keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        missing = [f"{path}.{key} is gone" for key in old if key not in new]
        return missing + [
            one for key in old if key in new for one in lost(old[key], new[key], f"{path}.{key}")
        ]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [one for at, item in enumerate(old) for one in lost(item, new[at], f"{path}[{at}]")]
    return [] if old == new else [f"{path} was {old!r} and is {new!r}"]
