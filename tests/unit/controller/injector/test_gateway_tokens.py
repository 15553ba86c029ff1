import pytest

from shunter.controller.injector.mounts import InjectionError, choose_mounts, named_gateways
from shunter.controller.injector.sidecar import Settings, build_sidecar
from shunter.spec.formats.delivery import GATEWAYS_ANNOTATION
from shunter.spec.kinds.workflow import AgentWorkflowSpec
from tests.support.factories import a_workflow


def test_a_sidecar_gets_a_token_for_each_other_owner_that_it_names():
    workflow = AgentWorkflowSpec.model_validate(a_workflow(backends=["models/large", "team/own"])["spec"])
    mounts = choose_mounts(
        None, {"support": workflow}, {}, "team", named_gateways({GATEWAYS_ANNOTATION: "lab,"})
    )
    volumes = {one["name"]: one for one in build_sidecar({}, mounts, Settings("image")).volumes}
    tokens = [source["serviceAccountToken"] for source in volumes["shunter-secrets"]["projected"]["sources"]]
    assert {token["path"]: token["audience"] for token in tokens} == {
        "shunter-gateway-tokens/lab": "shunter-gateway/lab",
        "shunter-gateway-tokens/models": "shunter-gateway/models",
    }


@pytest.mark.parametrize("text", ["../token", "Models", ["models"]])
def test_an_annotation_that_is_not_namespaces_is_refused(text):
    with pytest.raises(InjectionError, match=GATEWAYS_ANNOTATION):
        named_gateways({GATEWAYS_ANNOTATION: text})
