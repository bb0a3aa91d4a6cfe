"""Real browsers, and the check that every page must pass.

    def test_pages(screen, site):      # runs in Chromium, on a touch phone, and in Firefox
        screen.tour(site.rglob("*.html"))

    def test_explorer(tab, site):      # Chromium; `phone` is the same at 390 px, with touch
        tab.open(site / "draft/experiments/response.html")
        before = tab.drawing()
        tab.slide("step", 0)
        assert tab.drawing() != before
        tab.check()

`tab.page` is Playwright's page. `python -m tests.browser PAGE.html PREFIX` checks a page and saves
screenshots of it, wide and narrow, light and dark.
"""

import json
import os
import re
import shutil
import sys
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import sync_playwright

from tests.support import need

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 800}
TOUCH = {"viewport": PHONE, "has_touch": True, "is_mobile": True}

# The labels of the visible charts in which no data mark has any extent.
EMPTY_CHARTS = """(() => {
  const drawn = (item) => item.items?.length && (
    item.role === "mark" && item.marktype !== "group"
      ? item.items.some((x) => x.bounds.width() + x.bounds.height() > 0)
      : item.items.some(drawn));
  return [...dpreport.charts.values()]
    .filter((x) => x.element.checkVisibility() && !(x.view && drawn(x.view.scenegraph().root)))
    .map((x) => x.label);
})()"""

# The words in visible charts that run over the chart's side.
CUT_OFF = """[...document.querySelectorAll(".chart svg text")].filter((text) => {
  const box = text.getBoundingClientRect(), chart = text.closest("svg").getBoundingClientRect();
  return text.getAttribute("opacity") !== "0" && box.width
    && (box.left < chart.left - 2 || box.right > chart.right + 2);
}).map((text) => text.textContent)"""

# The names that an axis cuts until they read alike.
ALIKE = """[...document.querySelectorAll(".chart .role-axis-label")].flatMap((axis) =>
  [...axis.children].map((x) => x.textContent).filter((x, i, all) =>
    x.includes("…") && all.indexOf(x) < i))"""

LINKS = "[...document.querySelectorAll('a[href]')].map((x) => x.href)"
# A phone widens its window to fit a page, so the window's own width would always do.
FITS = "document.documentElement.scrollWidth <= document.documentElement.clientWidth"

# The start and a digest of what each visible chart shows, which spares sending it whole.
DRAWINGS = """(() => Promise.all([...document.querySelectorAll(".chart")]
  .filter((x) => x.checkVisibility())
  .map((x) => x.querySelector("canvas")?.toDataURL() ?? x.innerHTML)
  .map(async (x) => x.slice(0, 20) + new Uint32Array(
    await crypto.subtle.digest("SHA-1", new TextEncoder().encode(x))).join())))"""

# Moves each slider in sight to another end, and gives the drawings before and after each move.
SLIDER_MOVES = f"""(async () => {{
  const all = [...document.querySelectorAll("input[type=range]")], moves = [];
  for (const slider of all.filter((x) => x.checkVisibility() && x.max > 0)) {{
    const before = moves.at(-1)?.[1] ?? await {DRAWINGS}();
    slider.value = slider.value > 0 ? 0 : slider.max;
    slider.dispatchEvent(new Event("input", {{ bubbles: true }}));
    await dpreport.drawAll();
    moves.push([before, await {DRAWINGS}()]);
  }}
  return moves;
}})()"""

# Axe's serious and critical findings. Its other rules are not run, since nothing reads them.
# A chart is one image to a screen reader, and axe would walk its thousands of marks even if told
# to leave them out, so they are lifted out meanwhile. The <svg> keeps its size.
SERIOUS_FINDINGS = """(async () => {
  const grave = (x) => ["serious", "critical"].includes(x.impact);
  const mild = axe._audit.rules.filter((x) => x.impact && !grave(x));
  const rules = Object.fromEntries(mild.map((x) => [x.id, { enabled: false }]));
  const charts = [...document.querySelectorAll(".chart svg")].map((x) => [x, [...x.children]]);
  for (const [svg] of charts) svg.replaceChildren();
  const options = { rules, resultTypes: ["violations"], preload: false, selectors: false };
  const { violations } = await axe.run({ exclude: [[".chart > *"]] }, options);
  for (const [svg, marks] of charts) svg.replaceChildren(...marks);
  return violations.filter(grave).map((x) => [x.id, x.nodes[0].html.slice(0, 200)]);
})()"""

OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
# A test leaves each page before optimised code or an emulated GPU has paid for itself.
FRUGAL = ["--js-flags=--no-maglev --no-turbofan", "--disable-gpu", "--disable-software-rasterizer"]
# Nor does it need new processes for each page, or a toolbar that is itself web pages. This list
# replaces Playwright's, so it repeats those of its entries that matter here.
IDLE_FEATURES = [
    *("RenderDocument", "SpareRendererForSitePerProcess", "PreloadTopChromeWebUI", "InitialWebUI"),
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIReloadButton", "LensOverlay"),
    *("PaintHolding", "HttpsUpgrades", "OptimizationHints", "Translate", "MediaRouter"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "AimEnabled"),
]
FRUGAL += [f"--disable-features={','.join(IDLE_FEATURES)}", "--disable-site-isolation-trials"]
FRUGAL += ["--in-process-gpu", "--force-prefers-reduced-motion"]


@contextmanager
def chromium(*, frugal=True):
    """A benchmark wants the browser as a reader has it, and so not `frugal`."""
    path = os.environ.get("DPREPORT_CHROMIUM") or next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    with sync_playwright() as playwright:
        path = path or playwright.chromium.executable_path
        need(Path(path).exists(), "Chromium is not installed")
        launched = playwright.chromium.launch(executable_path=path, args=OFFLINE + FRUGAL * frugal)
        yield launched
        launched.close()


@contextmanager
def served(folder):
    """The address at which this folder is served to this machine alone, for the time being."""
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Screen:
    """What every browser can do. Each supplies `go`, `run` and `problems`."""

    scripted = True

    def open(self, path, fragment=""):
        self.go(Path(path).resolve().as_uri() + fragment)
        return self.settle()

    def settle(self):
        """Draw every chart that is not hidden, with the controls as they stand."""
        if self.scripted:
            self.run("new Promise(requestAnimationFrame).then(dpreport.drawAll).then(() => 0)")
        return self

    def drawing(self):
        """What each visible chart shows, for comparing before and after."""
        return self.run(f"{DRAWINGS}()")

    def slider_moves(self):
        return self.run(SLIDER_MOVES)

    def text(self):
        return self.run("document.body.innerText")

    def check(self):
        """Marks and distinct names in each chart, and no error, request, dead link or overflow."""
        asked = f"[location.href, {EMPTY_CHARTS}, {ALIKE}, {LINKS}, {FITS}]"
        where, empty, alike, links, fits = self.settle().run(asked)
        assert self.problems == [], where
        assert empty == [], where
        assert alike == [], where
        assert [x for x in sorted(set(links)) if not _leads_somewhere(x)] == [], where
        assert fits, where

    def tour(self, pages):
        """Each page passes the check, cuts off no chart's words, and answers to every slider."""
        pages = sorted(pages)
        assert pages
        for page in pages:
            Screen.check(self.open(page))
            assert (cut := self.run(CUT_OFF)) == [], (page, cut)
            for before, after in self.slider_moves():
                assert before != after or not before, page
            assert self.problems == [], page


class Firefox(Screen):
    """A stock Firefox, through Marionette. Playwright needs a build of its own."""

    def __init__(self):
        path = next(filter(None, map(shutil.which, ("firefox-esr", "firefox"))), None)
        need(path, "Firefox is not installed")
        from marionette_driver.marionette import Marionette  # Slow to load.

        self.folder = tempfile.TemporaryDirectory()
        self.driver = Marionette(
            bin=path,
            app="fxdesktop",
            port=0,
            headless=True,
            workspace=self.folder.name,
            gecko_log=str(Path(self.folder.name, "log")),
            prefs={"network.dns.disabled": True, "network.proxy.type": 0},
        )

    def __enter__(self):
        self.driver.start_session()
        self.driver.set_window_rect(**DESKTOP)
        return self

    def __exit__(self, *_):
        self.driver.cleanup()
        self.folder.cleanup()

    def afresh(self):
        self.go("about:blank")
        with self.driver.using_context("chrome"):
            self.driver.execute_script("Services.console.reset()")
        return self

    def go(self, url):
        self.driver.navigate(url)

    def run(self, expression):
        return self.driver.execute_script(f"return {expression}", sandbox=None)

    @property
    def problems(self):
        """The errors that pages have raised."""
        with self.driver.using_context("chrome"):
            return self.driver.execute_script(
                "return Services.console.getMessageArray()"
                ".filter((x) => x instanceof Ci.nsIScriptError && x.logLevel === x.error)"
                ".filter((x) => /^(file|http):/.test(x.sourceName)).map((x) => x.errorMessage)"
            )


class Tab(Screen):
    """A page that records console errors, and records and blocks any request beyond the disk."""

    def __init__(self, browser, **options):
        self.page = browser.new_page(**{"viewport": DESKTOP, "offline": True, **options})
        self.scripted = options.get("java_script_enabled", True)
        self.problems = []
        self.page.on("console", self._heard)
        self.page.on("pageerror", lambda error: self.problems.append(f"{error}"))
        self.page.on("requestfailed", lambda x: self.problems.append(f"request for {x.url}"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.close()

    def _heard(self, message):
        if message.type == "error":
            self.problems.append(message.text)

    def go(self, url):
        self.page.goto(url)

    def run(self, expression):
        return self.page.evaluate(expression)

    def navigate(self, action, *arguments):
        """Do something that leads to another page, such as a click, and wait until that is shown.

        Playwright's own wait would end at `dpreport.remember`, which it takes for a navigation.
        """
        self.run("leaving = true; addEventListener('hashchange', () => leaving = false); 0")
        action(*arguments)
        self.page.wait_for_function("() => !window.leaving && document.readyState === 'complete'")
        return self

    def slide(self, name, position, nth=0):
        self.page.locator(f'input[data-control="{name}"]').nth(nth).fill(str(position))
        return self.settle()

    def choose(self, name, text, nth=0):
        """Pick an option of a select, a switch or tabs by its text."""
        control = self.page.locator(f'[data-control="{name}"]').nth(nth)
        if control.locator("option").count():
            control.select_option(label=text)
        else:
            control.get_by_label(text, exact=True).check()
        return self.settle()

    def check(self, axe=True):
        """The general check, and no serious finding by axe."""
        super().check()
        if axe:
            assert self.serious_findings() == [], self.page.url

    def serious_findings(self):
        if not self.run("'axe' in globalThis"):
            self.run(f"{AXE_SCRIPT};0")
        return self.run(SERIOUS_FINDINGS)


def _leads_somewhere(link):
    url = urlsplit(link)
    if url.scheme != "file":
        return True
    target = Path(unquote(url.path))
    if not target.is_file() or not url.fragment:
        return target.is_file()
    html = target.read_text(encoding="utf-8")
    if not url.fragment.startswith("/"):
        return f'id="{url.fragment}"' in html
    page, _, anchor = url.fragment[1:].partition(":")
    exists = page == "index.html" or f'data-path="{page}"' in html
    return exists and (not anchor or f'id="{anchor}"' in html)


def embedded_json(html):
    """Every block of data in a page, parsed strictly."""
    blocks = re.findall(r'<script type="application/json">(.*?)</script>', html, re.DOTALL)
    return [json.loads(x, parse_constant=lambda word: pytest.fail(word)) for x in blocks]


def screenshots(path, prefix):
    with chromium() as launched:
        for name, viewport in (("phone", PHONE), ("desktop", DESKTOP)):
            with Tab(launched, viewport=viewport) as opened:
                opened.open(path)
                for scheme in ("dark", "light"):
                    opened.page.emulate_media(color_scheme=scheme)
                    opened.settle().page.screenshot(
                        path=f"{prefix}-{name}-{scheme}.png", full_page=True
                    )
                if viewport is DESKTOP:
                    opened.check()


if __name__ == "__main__":
    screenshots(*sys.argv[1:])
