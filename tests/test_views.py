"""The page and the demo, driven in headless Chromium."""

import json
import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from rich.console import Console
from samples import OUTLINES, PHRASE_SETS
from transformers import pipeline
from typer.testing import CliRunner

from hf_plangen import InputError, show
from hf_plangen.content import parse_outline
from hf_plangen.demo.app import launch
from hf_plangen.result import build_result
from hf_plangen.views.terminal import SentenceTable
from hf_plangen_cli import app

HOSTILE = '<img src=x onerror="document.title=1">{{7*7}}</style>'
TEXT = f"Fares rose by 40 percent in Oslo. {HOSTILE} \x1b[2J."
RESULT = build_result(
    parse_outline({"title": HOSTILE, "items": [[HOSTILE], ["fare", "rise", "bus"], ["owl"]]}),
    TEXT,
    [((0, 33), 1), ((34, len(TEXT)), 0)],
)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens an address as a new visitor. A request to any other host is stopped, and fails the test."""
    outside, contexts = [], []

    def stay_local(route):
        if urlsplit(route.request.url).hostname in (None, "127.0.0.1"):
            return route.continue_()
        outside.append(route.request.url)
        return route.abort()

    def open_page(address):
        contexts.append(browser.new_context())
        contexts[-1].route("**/*", stay_local)
        page = contexts[-1].new_page()
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert outside == []


def test_the_page_links_and_marks_sentences_and_keeps_text_as_text(visit, tmp_path):
    show(RESULT).save(tmp_path / "page.html")
    page = visit((tmp_path / "page.html").as_uri())
    assert page.title() == page.locator("h2").inner_text() == HOSTILE
    assert page.locator("img, script").count() == 0
    first, item = page.locator(".plangen-sentence").first, page.locator('li[data-item="1"]')
    assert first.locator("b").all_inner_texts() == ["Fares", "rose"]
    assert first.locator("mark").all_inner_texts() == ["40 percent", "Oslo"]
    assert item.inner_text().split() == ["1", "fare,", "rise,", "bus", "missing"]
    assert "no sentence" in page.locator('li[data-item="2"]').inner_text()
    calm = item.evaluate("element => getComputedStyle(element).backgroundColor")
    first.hover()
    expect(item).not_to_have_css("background-color", calm)
    first.locator("a").click()
    assert page.locator(":target").get_attribute("data-item") == "1"
    item.locator("a").click()
    assert page.locator(":target").inner_text().endswith("in Oslo.")


def test_the_plots_hold_their_figures_as_text(visit, tmp_path, overfitted_ggp):
    write = pipeline("plan-generation", model=overfitted_ggp, device="cpu")
    [result] = write(PHRASE_SETS[0], return_plan_scores=True, return_graph_attention=True)
    (tmp_path / "results.json").write_text(json.dumps(result))
    arguments = ["show", str(tmp_path / "results.json"), "--html", str(tmp_path / "page.html")]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert "found one there" in str(CliRunner().invoke(app, arguments).exception)
    page = visit((tmp_path / "page.html").as_uri())
    assert page.locator('.plangen-scores th[scope="col"]').all_inner_texts() == [
        one.strip() for one in result["tokens"]
    ]
    cells = page.locator('.plangen-scores [data-item="1"] td').all_inner_texts()
    assert cells == ["100" * (scores[1] == 1) for scores in result["plan_scores"]]
    shown = [float(cell or 0) for cell in page.locator(".plangen-attention td").all_inner_texts()]
    weights = [100 * weight for row in result["graph_attention"]["weights"] for weight in row]
    assert shown == pytest.approx([weight * (weight >= 5) for weight in weights], abs=0.5)


def test_the_terminal_colours_sentences_and_obeys_no_typed_escape():
    console = Console(force_terminal=True, color_system="standard", width=200, no_color=False)
    with console.capture() as captured:
        SentenceTable(console).finish(RESULT)
    assert "\x1b[1;36mFares" in captured.get()
    assert "\x1b[2J" not in captured.get()
    assert "missing: bus" in captured.get()


@pytest.mark.parametrize("changes", [{"order": [7]}, {"sentences": None}, {"tokens": ["a"]}])
def test_a_damaged_result_is_explained(changes):
    with pytest.raises(InputError, match="result 0: expected"):
        show(RESULT | changes)


@pytest.fixture(scope="module")
def address(overfitted_ggp):
    write = pipeline("plan-generation", model=overfitted_ggp, device="cpu")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_SERVER_NAME", "127.0.0.2")
        page = launch(write, prevent_thread_lock=True, quiet=True)
    assert (page.server_name, page.share, page.analytics_enabled) == ("127.0.0.1", False, False)
    yield page.local_url
    page.close()


def write_in(page, outline):
    page.get_by_label("Outline").fill(outline)
    page.get_by_role("button", name="Write", exact=True).click()


def boxes(page):
    return page.locator(".step textarea")


def texts(page):
    return [box.input_value() for box in boxes(page).all()]


def test_a_visitor_writes_reorders_locks_rewrites_compares_and_downloads(visit, address):
    page = visit(address)
    write_in(page, "# Leek soup\n\nleek, butter, potato, cream")
    expect(boxes(page)).to_have_count(3)
    first, second, third = texts(page)
    assert second == "Add a potato."

    page.locator("#step-1").get_by_role("button", name="Up").click()
    expect(boxes(page).first).to_have_value(second)
    assert texts(page) == [second, first, third]

    page.locator("#step-2").get_by_role("button", name="Rewrite").click()
    expect(boxes(page).last).not_to_have_value(third)
    assert texts(page)[:2] == [second, first]

    boxes(page).first.fill("My own <b>potato</b>.")
    boxes(page).first.press("Enter")
    expect(page.locator("#view")).to_contain_text("My own <b>potato</b>.")
    page.locator("#step-1").get_by_label("Lock").check()
    expect(page.locator("#step-1").get_by_role("button", name="Rewrite")).to_be_disabled()
    page.get_by_role("button", name="Rewrite all that is not locked").click()
    expect(boxes(page).nth(1)).not_to_have_value(first)
    assert texts(page)[0] == "My own <b>potato</b>."

    page.get_by_role("button", name="Compare other plans").click()
    expect(page.locator(".variant article")).to_have_count(3)
    orders = [own.locator("li .plangen-number").all_inner_texts() for own in page.locator(".variant article").all()]
    assert len(set(map(tuple, orders))) == 3
    page.get_by_role("button", name="Use plan 3").click()
    expect(page.locator(".variant article")).to_have_count(0)
    with page.expect_download() as download:
        page.get_by_role("link", name="json").click()
    saved = json.loads(download.value.path().read_text())
    assert [*map(str, saved["order"])] == orders[2]
    assert "My own <b>potato</b>." in saved["generated_text"]


def test_two_visitors_see_only_their_own_work(visit, address):
    ours, theirs = visit(address), visit(address)
    write_in(ours, "# Toast\n- bread\n- jam, butter")
    expect(boxes(ours)).to_have_count(2)
    assert "Toast" not in theirs.locator("body").inner_text()
    write_in(theirs, f"# {OUTLINES[0]['title']}\n\n<i>A note.\n\n- potato")
    expect(theirs.get_by_text(re.compile("line 3: expected a heading or a bullet, found '<i>A note"))).to_be_visible()
    write_in(theirs, "# Soup\n- potato")
    expect(boxes(theirs)).to_have_count(1)
    ours.locator(".step").last.get_by_role("button", name="Up").click()
    expect(ours.locator("#view h2")).to_have_text("Toast")
    assert "potato" not in ours.locator("#view").inner_text()
