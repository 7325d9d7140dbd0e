"""The report, in a real browser."""

import os
import shutil

import pytest
from helpers import GARAGE, write_tree
from playwright.sync_api import expect, sync_playwright

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import StoreError

HOSTILE_PATH = "<img src=x onerror=alert(1)>/<b>&#.py"
HOSTILE = (
    'car = "🚗🚗"; far = car\n\n\ndef f():\n    "</script><script>alert(1)</script>"\n'
    + "\n" * 900
    + "f()\n"
)
BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)


@pytest.fixture(scope="module")
def report(tmp_path_factory, options):
    folder = tmp_path_factory.mktemp("report")
    source = write_tree(folder / "source", GARAGE | {HOSTILE_PATH: HOSTILE.encode()})
    changes = {"source": source, "alignment": "causal", "embedding_model": None}
    return psd.report(
        psd.build(folder / "store", **options | changes), folder / "my report #1.html"
    )


@pytest.fixture(scope="module")
def browser():
    if not BROWSER and not os.environ.get("REQUIRE_BROWSER"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def page(browser, report):
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append("a script ran"), dialog.dismiss()))
    page.on(
        "request", lambda request: request.url.startswith("file:") or problems.append(request.url)
    )
    page.goto(report.as_uri())
    yield page
    page.close()
    assert problems == []


def open_file(page, path):
    page.click("#to-files")
    page.get_by_title(path, exact=True).click()
    expect(page.locator("#path")).to_contain_text(path)


def style(locator, name):
    return locator.evaluate("(node, name) => getComputedStyle(node)[name]", name)


def test_the_overview_has_its_figures_in_light_and_dark(page):
    for text in ("10files", "Row lengths", "Coverage by package", "Coverage by kind", "too small"):
        expect(page.locator("#overview")).to_contain_text(text)
    light = style(page.locator("body"), "backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert style(page.locator("body"), "backgroundColor") != light
    page.click("#theme")
    assert style(page.locator("body"), "backgroundColor") == light


def test_pointing_describes_and_a_click_goes_to_the_definition(page):
    open_file(page, "garage/trip0.py")
    start = page.locator("#code a", has_text="start")
    start.hover()
    for text in (
        "(self, speed: int = 1) -> bool",
        "Spin the motor up.",
        "name: start. kind: method.",
    ):
        expect(page.locator("#details")).to_contain_text(text)
    start.click()
    expect(page.locator("#path")).to_contain_text("garage/core.py")
    expect(page.locator(".target")).to_have_text("    def start(self, speed: int = 1) -> bool:")
    page.go_back()
    expect(page.locator("#path")).to_contain_text("garage/trip0.py")


def test_the_keyboard_does_the_same(page):
    open_file(page, "garage/trip0.py")
    page.locator("#code a").first.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(page.locator("#details")).to_contain_text("A motor that can be started.")
    page.keyboard.press("Enter")
    expect(page.locator(".target")).to_have_text("class Engine:")


def test_the_switches(page):
    open_file(page, "garage/trip0.py")
    for switch, part, name in (
        ("#tokens", ".odd", "backgroundColor"),
        ("#rows", "[data-row]", "boxShadow"),
    ):
        before = style(page.locator(part).first, name)
        page.click(switch)
        assert style(page.locator(part).first, name) != before
    page.check("#causal")
    page.locator('[data-line="7"] a', has_text="motor").hover()
    expect(page.locator("#details")).to_contain_text("type: Engine. members: .power .start.")


def test_source_text_stays_text_and_far_lines_are_drawn(page):
    open_file(page, HOSTILE_PATH)
    expect(page.locator('[data-line="1"] a')).to_have_text(["car", "far", "car"])
    expect(page.locator('[data-line="5"]')).to_contain_text("</script><script>alert(1)</script>")
    page.locator("#code").evaluate("node => node.scrollTop = node.scrollHeight")
    page.locator('[data-line="906"] a').hover()
    expect(page.locator("#details")).to_contain_text("<script>alert(1)")
    assert page.locator("img").count() == 0


def test_only_an_earlier_report_is_replaced(store, tmp_path):
    for _ in range(2):
        psd.report(store, tmp_path / "page.html")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["page.html", "page_files"]
    with pytest.raises(StoreError, match="left alone"):
        psd.report(store, write_tree(tmp_path, {"page.md": "Mine."}) / "page.md")
