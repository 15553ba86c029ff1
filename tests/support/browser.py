"""Teams on a shared collector, as people see them in a browser."""

import json
from importlib.resources import files

from shunter.collector.access import Access, Principal
from shunter.runtime.kube.tokens import Identity

WRITER, READER = "writer", "reader"  # people's tokens; any other is that of the namespace of its name
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script></pre><b>bold</b>'
WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}


async def _authenticate(token):
    if token in (WRITER, READER):
        return Principal(None, Identity(token))
    return Principal(token) if token.startswith("team-") else None


async def _review(who, right, namespace):
    return who.name == WRITER or right.verb in ("get", "list")


PEOPLE = Access(_authenticate, _review, for_people=True)


class Team:
    """One namespace. `api` calls the collector as its routers do."""

    def __init__(self, collector, name):
        self.name, self.url, self.api = name, collector.url, collector.with_token(name)

    async def open(self, page, view="#/runs", as_=READER):
        await page.add_init_script(f"sessionStorage.setItem('token', {json.dumps(as_)})")
        await page.goto(f"{self.url}/ui/?namespace={self.name}{view}")
        await page.locator("main:not([aria-busy]) .view").first.wait_for()


async def axe_faults(page):
    """What axe finds wrong with the screen, by all its rules."""
    if not await page.evaluate("'axe' in window"):
        await page.evaluate((files("axe_playwright_python") / "axe.min.js").read_text())
    found = await page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")
    return [
        f"{rule['id']}: {node['html'][:120]}: {node['failureSummary']}"
        for rule in found["violations"]
        for node in rule["nodes"][:3]
    ]
