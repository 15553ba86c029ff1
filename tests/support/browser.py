"""Teams on a shared collector, as people see them in a browser."""

import json
from importlib.resources import files

import axe_playwright_python

from shunter.collector.access import Access, Principal
from shunter.runtime.kube.tokens import Identity
from tests.support.collector import a_run, a_step

# People's tokens. Any other is that of the namespace of its name.
WRITER, READER, ACCOUNTANT = "writer", "reader", "accountant"
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script></pre><b>bold</b>'
WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}


async def _authenticate(token):
    if token in (WRITER, READER, ACCOUNTANT):
        return Principal(None, Identity(token))
    return Principal(token) if token.startswith("team-") else None


async def _review(who, right, namespace):
    if who.name == ACCOUNTANT:
        return right == ("list", "costs")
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
        await page.evaluate((files(axe_playwright_python) / "axe.min.js").read_text())
    found = await page.evaluate(
        """async () => {
          const unrefreshed = document.querySelector("main").appendChild(document.createElement("span"));
          unrefreshed.dataset.editing = "";
          return axe.run({ preload: false, resultTypes: ["violations"] }).finally(() => unrefreshed.remove());
        }"""
    )
    return [
        f"{rule['id']}: {node['html'][:120]}: {node['failureSummary']}"
        for rule in found["violations"]
        for node in rule["nodes"][:3]
    ]


async def go(page, view):
    """To another view of the open page, which is quicker than loading it again."""
    await page.evaluate(
        """view => new Promise((done) => {
          new MutationObserver(done).observe(document.querySelector("main"), { childList: true });
          location.hash = view;
        })""",
        view,
    )


def a_large_run(run="large", count=200):
    names = [f"summarise_the_quarterly_report_part_{at:03}_for_review" for at in range(count)]
    steps = [
        a_step(name, startSeconds=at / 10, seconds=0.1, reads=names[max(at - 20, 0) : max(at - 19, 0)])
        for at, name in enumerate(names)
    ]
    return a_run(run, steps=steps, seconds=count / 10)
