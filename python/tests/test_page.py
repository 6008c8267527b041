"""The page of a profile, in a real browser. They need Chromium on the path, and Playwright to drive it."""

import re
import shutil
import subprocess
import sys

import pytest

import hadal

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium")

NARROW = """.target trn2
.input x f32[128, 512]
.tile strip f32[128, 8] at=sbuf
.engine sp
.repeat i < 64
    .touch strip
    dma dst=sbuf[32,128:{PARTITION}] src=x+{32 * i}[32,128:2048] semaphore=s16  ; the slow line
.end
    nop wait=s16>=1024
"""


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page from a file. It must raise no error, and ask for nothing else."""
    page, troubles, path = browser.new_page(viewport={"width": 1200, "height": 1000}), [], tmp_path / "page.html"
    page.on("pageerror", troubles.append)
    page.on("console", troubles.append)
    page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))

    def load(text):
        path.write_text(text, encoding="utf-8")
        page.goto(path.as_uri(), timeout=120_000)
        return page

    yield load
    page.close()
    assert not troubles


def picture(page, canvas):
    return page.evaluate(f"new Promise(requestAnimationFrame).then(() => element('{canvas}').toDataURL())")


def tip_at(page, canvas, x, y):
    page.hover(canvas, position={"x": x, "y": y})
    return page.text_content("#tip")


def test_advice_comes_first_and_leads_to_its_line(show):
    page = show(hadal.assemble(NARROW, "narrow.hasm").profile().html())
    assert page.locator("section").first.inner_text().startswith("What to change")
    item, before = page.locator("#advice button").first, picture(page, "timeline")
    assert "short-transfers" in item.inner_text() and "narrow.hasm:7" in item.inner_text()
    item.click()
    row = page.inner_text("#source tr.chosen")
    assert "the slow line" in row and "64 × 4 KiB in runs of 32 B" in row and re.search(r"µs · (9\d|100)%", row)
    assert picture(page, "timeline") != before


def test_the_timeline_zooms_and_names_instructions_and_tiles(show):
    page = show(hadal.assemble(NARROW, "narrow.hasm").profile().html())
    assert "Likely between" in page.inner_text("#confidence")
    assert re.match(r"#\d+ dma .*\[strip\]\nnarrow.hasm:7", tip_at(page, "#timeline", 600, 3 * 22 + 11))
    assert tip_at(page, "#memory", 600, 90).startswith("strip ← x\n32 B of each partition")
    whole = [picture(page, canvas) for canvas in ("timeline", "memory")]
    page.click("#timeline")
    page.keyboard.press("+")
    assert all(picture(page, canvas) != before for canvas, before in zip(("timeline", "memory"), whole, strict=True))
    page.dblclick("#timeline")
    assert picture(page, "timeline") == whole[0]


def test_text_from_a_program_stays_text(show):
    markup = "</script><!--<img src=x onerror=alert(1)>"
    text = NARROW.replace("the slow line", markup).replace(".input x", f'.input "{markup}"')
    page = show(hadal.assemble(text.replace("src=x+", f'src="{markup}"+'), markup).profile().html())
    assert page.locator("img").count() == 0
    assert all(markup in page.inner_text(part) for part in ("#title", "#advice", "#source", "#tensors"))


def test_it_says_so_when_a_neff_has_no_lines(show, tmp_path):
    hadal.assemble(NARROW).save(tmp_path / "lines.neff")
    packed = (tmp_path / "lines.neff").read_bytes()[1024:]
    subprocess.run(["tar", "x", "--exclude=*.dbg", "-zC", tmp_path], input=packed, check=True)
    (tmp_path / "lines.neff").unlink()
    page = show(hadal.load(tmp_path).profile().html())
    assert "has no source lines" in page.inner_text("#remark") and "SP dma" in page.inner_text("#source")


def test_the_work_of_a_frame_does_not_grow_with_200_000_instructions(show, tmp_path):
    (tmp_path / "long.hasm").write_text(
        ".target trn2\n.engine dve\n.repeat i < 200000\nmemset dst=sbuf+{i % 1024 * 64}[16]\n.end"
    )
    command = [sys.executable, "-m", "hadal", "profile", "long.hasm", "--no-advice", "--html", "long.html"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    page = show((tmp_path / "long.html").read_text(encoding="utf-8"))
    rectangles = page.evaluate("""() => {
        const { prototype } = CanvasRenderingContext2D, fill = prototype.fillRect;
        let count = 0;
        prototype.fillRect = function (...box) { count++; fill.apply(this, box); };
        draw();
        return count;
    }""")
    assert 1000 < rectangles < 50_000 and page.locator("*").count() < 1000
    assert "memset" in tip_at(page, "#timeline", 1100, 2 * 22 + 11)


def test_each_rank_has_a_lane_that_shows_its_exposed_communication(show, examples):
    page = show(hadal.load(examples / "all_reduce.hasm").on_ranks(4).profile().html())
    assert all(tip_at(page, "#timeline", 650, (2 + rank) * 22 + 11).startswith("collective") for rank in range(4))
    assert page.locator("#ranks tr").count() == 5 and "Exposed collectives" in page.inner_text("#totals")
