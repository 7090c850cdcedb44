"""The pages in Chromium. Skipped without it, or without the `browser` extra."""

import os
import shutil
from pathlib import Path

import pytest
from summaries import HOSTILE_NAMES, save_full

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

_CLIPPED_LABELS = """() => [...document.querySelectorAll('figure text')].filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
    return inner.left < outer.left - 1 || inner.right > outer.right + 1 || inner.bottom > outer.bottom + 1;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    if not (path := os.environ.get("CVAUDIT_BROWSER", CHROMIUM)):
        pytest.skip("no Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.mark.parametrize("command", [["report", "out"], ["compare", "out", "out", "--gallery", "--out", "both"]])
def test_a_page_stands_alone_and_fits_any_window(cli, browser, command):
    save_full("out")
    cli(*command)
    alone = Path(shutil.copy(f"{command[-1]}/report.html", "alone.html")).resolve()
    page, events = browser.new_page(offline=True), []
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto(alone.as_uri())
    assert (events, page.locator("script, img, a").count()) == ([alone.as_uri()], 0)
    assert page.get_by_role("cell", name=HOSTILE_NAMES[0], exact=True).first.is_visible()

    for width, is_beside in ((1280, True), (360, False)):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(_CLIPPED_LABELS) == []
        verdict, first, second = (
            element.bounding_box() for element in (page.locator(".note").first, *page.locator("figure > svg").all()[:2])
        )
        assert verdict["y"] < min(first["y"], 400)
        assert (first["y"] == second["y"], first["width"] > 300) == (is_beside, True)

    folded = page.locator("details:not([open])").first.element_handle()
    assert not folded.query_selector("table").is_visible()
    folded.query_selector("summary").click()
    assert folded.query_selector("table").is_visible()
