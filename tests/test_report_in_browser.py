"""The report as Chromium lays it out, on a desktop and on a phone."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest

import logitkit as lk

NAMES = ["<script>", "it's; --", "[red]", "$x$", "=1+1", "_hidden", "{{ 7*7 }}", "東京", "&amp;"]
TITLE = '</title><script>document.title = "run"</script><img src="absent.png">'
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# Each piece of text in a visible plot: its size on the screen, and how far it lies outside.
PLOT_TEXTS = """[...document.querySelectorAll("svg text")].filter(t => t.checkVisibility())
    .filter(t => t.getBoundingClientRect().width).map(t => {
        const own = t.getBoundingClientRect(), card = t.closest(".card").getBoundingClientRect();
        const scale = Math.hypot(t.getScreenCTM().a, t.getScreenCTM().b);
        return [parseFloat(getComputedStyle(t).fontSize) * scale,
                Math.max(card.left - own.left, own.right - card.right)];
    })"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        if os.environ.get("CI"):
            pytest.fail("chromium is required under CI")
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield (started := playwright.chromium.launch(executable_path=path, args=QUIET.split()))
        started.close()


@pytest.fixture(scope="module")
def reports(tmp_path_factory, flights_path):
    folder, random = tmp_path_factory.mktemp("reports"), np.random.default_rng(0)
    lk.fit("late ~ dep_delay + np.log(distance) + hour", flights_path).report(folder / "3.html")
    names = [f"answer_to_question_{j}_of_the_second_survey" for j in range(300)]
    X = pd.DataFrame(random.normal(size=(3000, 300)), columns=names)
    lk.fit(X, X.iloc[:, :4].sum(axis=1) > random.logistic(size=3000)).report(folder / "300.html")
    X = pd.DataFrame(random.normal(size=(600, 5)), columns=NAMES[:5])
    X['"><b>level'] = random.choice(NAMES, 600)
    y = pd.Series(random.choice(["<i>", "$y$", "_c"], 600), name="<u>y")
    lk.fit(X, y).report(folder / "names.html", title=TITLE)
    return folder


@pytest.fixture
def opened(browser, reports):
    """Also checks that the page asked for nothing but itself, and had nothing refused."""
    context, requests, messages, files = browser.new_context(offline=True), [], [], []

    def open_page(name, width):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        files.append((reports / f"{name}.html").as_uri())
        page.goto(files[-1])
        return page

    yield open_page
    context.close()
    assert (requests, messages) == (files, [])


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize(
    ("name", "n_plots", "n_rows"), [("3", 6, 3), ("300", 9, 300), ("names", 9, 26)]
)
def test_it_fits_the_screen_and_can_be_read(opened, name, n_plots, n_rows, width):
    page = opened(name, width)
    assert page.evaluate("document.documentElement.scrollHeight") < 10_000
    for summary in page.locator("summary").all():
        summary.click()
    assert page.locator("#ratios tbody tr:visible").count() == n_rows
    assert page.locator("svg:visible").count() == n_plots
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    sizes, overhangs = np.array(page.evaluate(PLOT_TEXTS)).T
    assert sizes.min() >= 10
    assert overhangs.max() <= 0


def test_names_stay_text(opened):
    page = opened("names", 1280)
    assert page.title() == page.inner_text("h1") == TITLE
    assert page.locator("script, img, b, i, u").count() == 0
    in_plots = page.locator("svg text").all_text_contents()
    in_table = " ".join(page.locator("#ratios th").all_text_contents())
    assert {*NAMES, "<i>", "$y$", "_c"} <= set(in_plots)
    assert all(name in in_table for name in NAMES)
    assert set(NAMES[:5]) <= set(page.locator("#findings code").all_text_contents())
