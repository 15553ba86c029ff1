import pytest

from shunter.cli.inspection.drain import drain_problem

NO_FLAG, TOO_SHORT = "no --shutdown-timeout", "raise terminationGracePeriodSeconds"


def a_pod(*args, grace=None, beside=(), **container):
    containers = [{"image": "vllm/vllm-openai", "args": list(args)} | container, *beside]
    return {"containers": containers} | ({} if grace is None else {"terminationGracePeriodSeconds": grace})


def pre_stop(**hook):
    return {"lifecycle": {"preStop": hook}}


@pytest.mark.parametrize(
    ("pod", "advice"),
    [
        (a_pod("--model", "m", grace=600), NO_FLAG),
        (a_pod("--shutdown-timeout=0"), NO_FLAG),
        (a_pod(**pre_stop(sleep={"seconds": 5})), NO_FLAG),
        (a_pod(beside=[{"image": "proxy"} | pre_stop(httpGet={"path": "/drain"})]), NO_FLAG),
        (a_pod("--shutdown-timeout", "120"), TOO_SHORT),
        (a_pod("--shutdown_timeout=5", grace=0), TOO_SHORT),
        (a_pod(command=["sh", "-c", "exec vllm serve m --shutdown-timeout \\\n '90'"], grace=60), TOO_SHORT),
        (a_pod("--shutdown-timeout=$(DRAIN)", env=[{"name": "DRAIN", "value": "90"}]), TOO_SHORT),
        (a_pod("--shutdown-timeout=25", **pre_stop(exec={"command": ["sleep", "10"]})), TOO_SHORT),
    ],
)
def test_a_pod_that_would_cut_generations_is_told_what_to_set(pod, advice):
    assert advice in drain_problem(pod, "vllm")


@pytest.mark.parametrize(
    "pod",
    [
        a_pod("--shutdown-timeout", "120", grace=150),
        a_pod("--shutdown-timeout=20", beside=[{"image": "proxy"}]),
        a_pod("--shutdown-timeout=$(DRAIN)", env=[{"name": "DRAIN", "valueFrom": {}}]),
        a_pod(grace=150, **pre_stop(sleep={"seconds": 120})),
        a_pod(**pre_stop(exec={"command": ["sh", "-c", "while busy; do sleep 1; done"]})),
    ],
)
def test_a_pod_that_drains_or_may_is_left_alone(pod):
    assert drain_problem(pod, "vllm") is None


def test_other_engines_are_not_asked_for_vllm_s_flag():
    assert drain_problem(a_pod(image="sglang"), "sglang") is None
