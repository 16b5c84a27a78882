import pytest
from playwright.sync_api import expect

from bisector.reports.formats.html import render_html
from bisector.reports.view.view import build_view
from tests.reports.browser import drive, opened
from tests.reports.stored import FINDING, hostile_view, typical_cells, write_run

pytestmark = pytest.mark.browser


def page_of(view, folder):
    path = folder / "report.html"
    path.write_text(render_html(view), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    earlier = [(c, [t for t in own if t.outcome != "hang"]) for c, own in typical_cells()]
    before = write_run(folder, earlier)
    run = write_run(folder, typical_cells(), day=2, findings=[FINDING])
    return page_of(build_view([run], before, [before]), folder)


def test_the_grid_opens_filters_and_goes_dark(report, tmp_path):
    drive(report, tmp_path)
    assert {path.stem for path in tmp_path.iterdir()} == {"light", "cell", "filtered", "dark"}


def test_keys_filters_search_and_history(report):
    with opened(report) as page:
        page.locator("[data-cell][tabindex='0']").first.focus()
        for key in ("End", "ArrowDown", "ArrowLeft", "ArrowLeft", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#cell-title")).to_contain_text("subgraph_keeps_ids (lib 1.1.1")
        page.reload()
        expect(page.locator("dialog")).to_contain_text("KeyError in subgraph")
        page.keyboard.press("Escape")

        page.select_option("#failure", "A")
        expect(page.locator("[data-cell]:visible")).to_have_text(["✗ crash:A"] * 4)
        page.select_option("#failure", "")
        page.check("#changed")
        expect(page.locator("[data-cell]:not(.out)")).to_have_count(2)

        expect(page.locator(".boundary .role")).to_have_text(["last good", "first bad"])
        expect(page.locator(".boundary .label")).to_have_text(["1.0.4", "1.1.0"])
        expect(page.locator(".strip").last.locator("li")).to_have_text(["✓⚠", "◔2⚠"])


def test_hostile_text_stays_text_in_a_cell(tmp_path):
    with opened(page_of(hostile_view(tmp_path), tmp_path)) as page:
        page.locator("[data-cell].crash").click()
        expect(page.locator("dialog pre").last).to_contain_text("<script>alert(1)</script>")
        expect(page.locator("img, a")).to_have_count(0)
