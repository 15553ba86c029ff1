"""One namespace of the real API server, as its user sees it."""

import json

import pytest

from shunter.controller.status import condition
from shunter.runtime.kube.client import connect
from shunter.runtime.kube.kinds import CONFIG_MAPS, EVENTS
from shunter.spec.formats.delivery import BUNDLE_KEY, TOKEN_AUDIENCE, config_map_name
from shunter.spec.kinds.registry import PROFILES, WORKFLOWS
from tests.support.factories import a_workflow
from tests.support.processes import CONTROLLER_ACCOUNT
from tests.support.waiting import eventually


def saying(word, name="support"):
    """A workflow whose output `word` shows which edit is served, with no model call."""
    return a_workflow({"name": "word", "value": repr(word)}, name=name)


def a_cycle(name="support"):
    steps = {"name": "a", "value": "{{ steps.b.output }}"}, {"name": "b", "value": "{{ steps.a.output }}"}
    return a_workflow(*steps, name=name)


class Tenant:
    def __init__(self, plane, kube, namespace):
        self.plane, self.kube, self.namespace = plane, kube, namespace

    def kubectl(self, *args, **options):
        return self.plane.kubectl("--namespace", self.namespace, *args, **options).stdout

    def apply(self, *objects):
        """On the server's side, since the annotation of a client-side apply holds only 256 KiB."""
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--server-side", "--filename", "-", input=manifest)

    def token(self, audience=TOKEN_AUDIENCE):
        return self.plane.token(self.namespace, "default", audience)

    async def get(self, name="support", kind=WORKFLOWS):
        return await self.kube.get(kind, self.namespace, name)

    async def until(self, reason, name="support", kind=WORKFLOWS):
        """The object, once `Ready` gives that reason for its latest generation."""

        async def probe():
            body = await self.get(name, kind)
            ready = condition(body, "Ready")
            current = ready.get("observedGeneration") == body["metadata"]["generation"]
            return current and ready["reason"] == reason and body

        return await eventually(probe)

    async def until_profile(self, name, kind, holds=True):
        """The Profile, once it has that condition, or has lost it."""

        async def probe():
            body = await self.get(name, PROFILES)
            return bool(condition(body, kind)) == holds and body

        return await eventually(probe)

    async def publish(self, workflow, *others):
        """Applies them, and gives the workflow's revision once it is Ready."""
        self.apply(*others, workflow)
        return (await self.until("Planned", workflow["metadata"]["name"]))["status"]["plan"]["revision"]

    async def config_map(self, name="support"):
        return await self.get(config_map_name(name), CONFIG_MAPS)

    async def patch_config_map(self, patch, name="support"):
        return await self.kube.merge_patch(CONFIG_MAPS, self.namespace, config_map_name(name), patch)

    async def bundle(self, name="support"):
        """The published text, if there is one."""
        return (await self.config_map(name) or {}).get("data", {}).get(BUNDLE_KEY)

    async def until_bundle(self, text, name="support"):
        async def probe():
            return await self.bundle(name) == text

        await eventually(probe)

    async def events(self, reason):
        listing = await self.kube.list(EVENTS, self.namespace)
        return [event for event in listing.items if event["reason"] == reason]

    def controller_writes(self):
        targets = [(event["verb"], event["objectRef"]) for event in self.plane.writes_by(*CONTROLLER_ACCOUNT)]
        return [(verb, target) for verb, target in targets if target.get("namespace") == self.namespace]


@pytest.fixture
async def tenant(installed_chart, namespace):
    async with connect(installed_chart.kubeconfig) as kube:
        yield Tenant(installed_chart, kube, namespace)
