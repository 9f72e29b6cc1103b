import shutil

import numpy as np
import pytest
from scipy import ndimage

from geonudge.data.grid import Grid
from geonudge.maps.store import Status
from geonudge.outputs.publish import publish
from tests.outputs.made_up import UTM, ZONE_NAMES, summary_for, write_raster

MODEL = "Bokeh.documents.map((page) => page.get_model_by_name('{}')).find(Boolean)"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium on the PATH (Debian's chromium)")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, published):
    """Opens a plan's report offline, and fails the test on any request or error."""
    page = browser.new_page(offline=True, viewport={"width": 1100, "height": 1300})
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", lambda line: line.type in ("error", "warning") and errors.append(line.text))

    def load(name):
        page.goto((published(name).out / "report.html").as_uri())
        page.wait_for_selector("body.ready")
        return page

    yield load
    page.close()
    assert errors == []
    assert len([url for url in requests if not url.startswith(("data:", "blob:"))]) == 1


def click_ground(page, x, y):
    """Click the map at ground metres from the grid's north-west corner."""
    west, east, south, north = page.evaluate(
        f"(({{x_range: x, y_range: y}}) => [x.start, x.end, y.start, y.end])({MODEL.format('map')})"
    )
    box = page.locator("#map").bounding_box()
    assert (east - west) / box["width"] == pytest.approx((north - south) / box["height"], 0.01)
    across, down = (x - west) / (east - west), (north - y) / (north - south)
    page.mouse.click(box["x"] + across * box["width"], box["y"] + down * box["height"])


def test_a_click_on_a_project_shows_its_figures(visit, published):
    plan, page = published("projects"), visit("projects")
    project = plan.extras["projects"].query("rank > 10").nlargest(1, "area_ha").iloc[0]
    depth = ndimage.distance_transform_edt(np.pad(plan.arrays["project"] == project["rank"], 1))
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    click_ground(page, 30 * (column - 0.5), -30 * (row - 0.5))
    details = page.wait_for_selector("#details").inner_text()
    assert f"Rank {project['rank']:.0f}\n" in details
    assert f"{project['cost']:,.0f}" in details

    page.get_by_label("Priority").check()
    visible = [page.evaluate(MODEL.format(f"layer{index}") + ".visible") for index in range(3)]
    assert visible == [False, False, True]
    assert page.locator(".legend[data-layer=layer2]").is_visible()
    assert page.locator("#zones td:first-child").all_inner_texts() == ZONE_NAMES
    assert page.get_by_label("</script>").count() == 1


def test_a_row_of_the_table_leads_to_its_move(visit):
    page = visit("moves")
    page.locator("#ranked tbody tr").nth(14).click()
    assert "Rank 15\n" in page.wait_for_selector("#details").inner_text()


@pytest.mark.parametrize(
    ("name", "verdict"), [("no patches", "do not support"), ("rows", "support this plan")]
)
def test_the_verdict_comes_first(visit, name, verdict):
    assert verdict in visit(name).locator("h2").first.inner_text()


def test_noise_in_many_layers_stays_under_ten_megabytes(tmp_path):
    grid, random = Grid((700, 700), UTM.transform, UTM.crs), np.random.default_rng(0)
    status = np.where(random.random(grid.shape) < 0.7, Status.TREAT, Status.NO_ACTION)
    write_raster(tmp_path, grid, status, random.random(grid.shape), tile=512)
    context = dict.fromkeys(map(str, range(40)), random.random((1500, 1500)))
    publish(tmp_path, summary_for(status), context=context)
    assert (tmp_path / "report.html").stat().st_size < 10e6
