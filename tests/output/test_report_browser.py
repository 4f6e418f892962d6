"""The page in headless Chromium."""

import shutil

import pytest

import ds2dspy
from tests.output.test_report_runs import ATTACK, candidate, hostile_run, write_run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(chromium, tmp_path):
    """Opens the report of `tmp_path` at a phone's width. It must log no error and load nothing else."""
    page, errors, requests = chromium.new_page(viewport={"width": 360, "height": 700}, offline=True), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def opened():
        page.goto(ds2dspy.report(tmp_path).as_uri())
        return page

    yield opened
    page.close()
    assert (errors, requests) == ([], [(tmp_path / "report.html").as_uri()])


def test_search_filters_and_votes(visit, tmp_path):
    colours = candidate(50, "Which colour?", options=["red", "green", "blue", "grey"], level="create", reason="tie")
    write_run(tmp_path, [*map(candidate, range(30)), colours])
    page = visit()
    rows, found = page.locator(".row"), page.locator("#found")
    page.click("#more")
    assert (rows.count(), found.inner_text()) == (24, "31 of 31")
    page.fill("#search", "ANSWER: 17")
    assert "What is 17 + 0?" in rows.inner_text()
    page.select_option("#level", "create")
    assert found.inner_text() == "0 of 31"
    page.click("[data-fate=tie]")
    rows.locator("summary").click()
    rows.locator(".samples").wait_for()
    votes = [" ".join(text.split()) for text in rows.locator(".sample .head").all_inner_texts()]
    assert votes[1:] == ["Sample 2 top answer green (its option B)", "Sample 3 differs blue (its option B)"]


def test_a_hostile_run_stays_text_and_fits_a_phone(visit, tmp_path):
    hostile_run(tmp_path)
    page = visit()
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.locator(".samples").nth(4).wait_for()
    assert page.title() != "run"
    assert page.locator("img, math [href]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    formulas, attack, *_ = page.locator(".row summary > .text").all()
    assert formulas.text_content().startswith("Pay $5 and $6 for ")
    assert formulas.locator("math mfrac").count() == 2
    assert attack.text_content() == ATTACK
    assert page.locator(".row summary > .text:dir(rtl)").count() == 1
