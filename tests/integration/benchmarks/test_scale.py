from benchmarks.scale.workflows import measure


async def test_a_settled_controller_is_silent_and_a_profile_replans_only_its_users(installed_chart):
    figures = await measure(installed_chart, (2, 20))
    assert (figures["settled_writes"], figures["needless_replans"]) == (0, 0)
    small, large = figures["sizes"]
    assert large["writes"] > small["writes"] > 0
    assert large["profile_replans"] > 0
