"""Paging back, ids by their start, and what came of replays."""

from tests.support.collector import a_run


async def test_paging_back_gives_the_same_pages_and_ends_on_a_full_first_one(red):
    await red.send(*(a_run(f"r{n}", 1000 + n // 2) for n in range(7)))
    pages = [await red.get("/v1/runs", limit=2)]
    while "next" in pages[-1]:
        pages.append(await red.get("/v1/runs", limit=2, after=pages[-1]["next"]))
    assert [await red.get("/v1/runs", limit=2, before=page["previous"]) for page in pages[1:]] == pages[:-1]
    assert await red.ids(limit=3, before=pages[1]["previous"]) == ["r6", "r5", "r4"]
    for query in ("before=junk", f"before={pages[1]['previous']}&after={pages[0]['next']}"):
        assert '"before"' in (await red.request("GET", f"/v1/runs?{query}")).message


async def test_the_start_of_an_id_is_taken_to_the_letter(red):
    await red.send(*(a_run(run) for run in ("a%b", "a_b", "A%c", "axb")))
    assert await red.ids(idPrefix="a%") == ["a%b"]


async def test_a_replay_is_judged_by_what_is_now_said_of_its_original(red):
    def answering(run, reply, **fields):
        return a_run(run, content={"outputs": {"reply": reply, "at": run == "changed"}}, **fields)

    async def outcomes():
        rows = (await red.get("/v1/runs", replays=True))["runs"]
        return {row["id"]: row["replayOutcome"] for row in rows if "replayOutcome" in row}

    replies = {"same": "no", "changed": "no", "mended": "yes"}
    replays = [answering(run, reply, replayOf="first") for run, reply in replies.items()]
    await red.send(answering("first", "no"), a_run("bare", replayOf="first"), *replays)
    assert await outcomes() == {"same": "same", "changed": "changed", "mended": "changed"}
    await red.ok("POST", "/v1/runs/first/feedback", json={"ok": False, "expected": {"reply": "yes"}})
    assert await outcomes() == {"same": "repeated", "changed": "repeated", "mended": "expected"}
    assert len(await red.ids()) == 5
    assert await red.ids(replays=False) == ["first"]
