"""The page in Chromium, without a network."""

import re
import shutil

import pytest

import mlc
from tests.report.pages import MARKUP, page_of, traced, with_markup_in_names

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if path is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page from a file. It must log no error, and ask for nothing else."""
    context = browser.new_context(offline=True, viewport={"width": 1400, "height": 700})
    tab = context.new_page()
    problems = []
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))

    def open_page(text):
        (tmp_path / "page.html").write_text(text, encoding="utf-8")
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    yield open_page
    context.close()
    assert problems == []


def choose(tab, name):
    tab.locator("#passes button:visible").filter(has=tab.get_by_text(name, exact=True)).click()
    expect(tab.locator("#stage")).to_have_text(name)


def test_a_line_of_source_is_followed_through_the_passes(opened):
    tab = opened(page_of(traced()))
    tab.locator("#source .row", has_text="np.sqrt").click()
    expect(tab.locator("#code .linked", has_text="ten.sqrt")).to_be_visible()
    expect(tab.locator("#code .linked", has_text="ten.exp")).to_have_count(0)
    choose(tab, "assembly")
    tab.locator("#find").fill("sqrt")
    tab.locator("#find").press("Enter")
    expect(tab.locator("#code .found")).to_have_class(re.compile("linked"))
    choose(tab, "input")
    tab.locator("#code .row", has_text="ten.exp").click()
    expect(tab.locator("#source .linked")).to_contain_text("np.exp(x) * 2  # </script><b>not bold</b>")


def test_a_pass_shows_its_changes_and_its_time(opened):
    tab = opened(page_of(traced()))
    choose(tab, "fuse")
    expect(tab.locator('#passes [aria-current="true"]')).to_contain_text(re.compile(r"\+\d+ \S\d+[\d.]+ ms"))
    expect(tab.locator("#code .added", has_text="ten.fusion").first).to_be_visible()
    expect(tab.locator("#code .removed").first).to_be_visible()
    tab.get_by_label("Removed lines").uncheck()
    expect(tab.locator("#code .removed")).to_have_count(0)
    tab.locator('#passes [aria-current="true"]').press("ArrowDown")
    expect(tab.locator("#stage")).to_have_text("outline")
    tab.get_by_label("Passes that change nothing").check()
    choose(tab, "split-complex")
    expect(tab.get_by_text("Next change")).to_be_disabled()


def test_names_stay_text_in_a_notebooks_frame(opened):
    frame = opened(with_markup_in_names()._repr_html_()).frame_locator("iframe")
    expect(frame.locator("#title")).to_contain_text(MARKUP)
    expect(frame.locator("#code")).to_contain_text("</script><img src=x")
    expect(frame.locator("img")).to_have_count(0)


def test_it_follows_the_colour_scheme(opened):
    tab = opened(page_of(traced()))
    for scheme, is_dark in (("light", False), ("dark", True)):
        tab.emulate_media(color_scheme=scheme)
        colours = tab.evaluate(
            "[getComputedStyle(document.body).backgroundColor, getComputedStyle(document.body).color]"
        )
        background, text = (sum(map(int, re.findall(r"\d+", colour))) for colour in colours)
        assert (text - background > 400) if is_dark else (background - text > 400)


@pytest.mark.slow
def test_a_long_program_builds_only_the_rows_in_view(opened):
    with mlc.Builder() as builder:
        x = builder.input("x", (64,), "float32")
        for _ in range(1000):
            x = -x
        tab = opened(page_of(builder.finish(y=mlc.sqrt(x))))
    expect(tab.locator("#code .row").first).to_be_visible()
    assert tab.locator("#code .row").count() < 50
    tab.locator("#code").press("End")
    expect(tab.locator("#code .row", has_text="ten.sqrt")).to_be_in_viewport()
