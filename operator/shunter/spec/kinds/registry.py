"""The kinds of the API group."""

from shunter.runtime.kube.kinds import Kind
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.base import GROUP, VERSION, Resource
from shunter.spec.kinds.grant import ModelGrant
from shunter.spec.kinds.profile import Profile
from shunter.spec.kinds.workflow import AgentWorkflow

KINDS: dict[str, type[Resource]] = {
    model.kind: model for model in (AgentWorkflow, ModelBackend, Profile, ModelGrant)
}

# Where the API server keeps them.
WORKFLOWS = Kind(GROUP, VERSION, AgentWorkflow.plural)
BACKENDS = Kind(GROUP, VERSION, ModelBackend.plural)
PROFILES = Kind(GROUP, VERSION, Profile.plural)
GRANTS = Kind(GROUP, VERSION, ModelGrant.plural)
