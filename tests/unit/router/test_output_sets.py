from shunter.spec.formats.plans import Level
from tests.support.factories import a_workflow, llm, loaded_workflow


def three_answers():
    """The budget buys one call to `large`, and with all three outputs `c` needs it most."""
    steps = llm("a", impact=0.5), llm("b", impact=0.3), llm("c", impact=1.0)
    return a_workflow(*steps, outputs=["a", "b", "c"], objective={"maxCost": 0.0125})


async def test_a_set_of_outputs_that_was_not_compiled_spends_the_whole_budget(rig):
    rig.apply(three_answers())

    assert (await rig.run()).steps("backend") == {"a": "small", "b": "small", "c": "large"}
    assert (await rig.run(outputs=["a", "b"])).steps("backend") == {"a": "large", "b": "small", "c": None}


def test_a_replanned_set_is_kept_and_adds_no_work_to_a_backend_under_pressure():
    loaded = loaded_workflow(three_answers())
    plan_set = loaded.plan_set(["a", "b"], None)

    def backend_of_a(**tier):
        return next(plan_set.plans_for(tier))[1]["a"].backend

    assert loaded.plan_set(["b", "a"], None) is plan_set
    assert backend_of_a() == "large"
    assert backend_of_a(large=Level.BUSY) == backend_of_a(large=Level.DOWN) == "small"
