"""The HTML report, in a real browser."""

import dataclasses
import os
import shutil
import sys

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from reports.support import HOSTILE, outcome_of, valid_run
from running import check

import dryfit
from dryfit.diagnosis.catalogue import CAUSES
from dryfit.findings import (
    Coverage,
    DataSummary,
    Location,
    Operand,
    Report,
    Sample,
    ShapeCount,
    TrailStep,
    When,
)
from dryfit.report import as_html
from dryfit.report.outcome import Outcome
from dryfit.report.text import printable

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-background-networking", "--disable-gpu", "--disable-quic"]
GREY_IMAGES = """
import glob, os, numpy as np, torch
from PIL import Image

os.makedirs("data", exist_ok=True)
for n in range(20):
    Image.new("L" if n in (7, 13) else "RGB", (24, 16), "white").save(f"data/{n:02}.png")

class Images(torch.utils.data.Dataset):
    files = sorted(glob.glob("data/*.png"))
    def __len__(self):
        return len(self.files)
    def __getitem__(self, index):
        return torch.tensor(np.atleast_3d(Image.open(self.files[index])))

list(torch.utils.data.DataLoader(Images(), batch_size=4))
"""
# The least contrast between any text and the colours behind it, as WCAG defines it.
CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const light = colour => {
    pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1);
    const pixel = [...pen.getImageData(0, 0, 1, 1).data];
    const [r, g, b] = pixel.map(v => ((v / 255 + .055) / 1.055) ** 2.4);
    return .2126 * r + .7152 * g + .0722 * b + .05;
  };
  const behind = node => {
    if (node.parentElement) behind(node.parentElement);
    return light(getComputedStyle(node).backgroundColor);
  };
  const written = [...document.querySelectorAll("main *")].filter(
    node => [...node.childNodes].some(child => child.nodeType == 3 && child.data.trim()));
  return Math.min(...written.map(node => {
    const back = behind(node), front = light(getComputedStyle(node).color);
    return Math.max(back, front) / Math.min(back, front);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    folders = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    path = next(filter(None, (shutil.which(name, path=folders) for name in BROWSERS)), None)
    assert path, "these tests need Chromium: run `make browser`"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def show(browser, tmp_path, monkeypatch):
    """Opens an outcome's page, or the one that a check wrote. It must ask for nothing else."""
    monkeypatch.chdir(tmp_path)
    page, path, events = browser.new_page(), tmp_path / "out.html", []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))

    def load(outcome=None):
        if outcome is not None:
            path.write_text(as_html.render(outcome), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield load
    page.close()
    assert set(events) == {path.as_uri()}


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def path_through(text, *sizes):
    steps = [TrailStep(f"to {size}", (2, size), Location("a.py", 1), "", 1) for size in sizes]
    return Operand(text, (2, sizes[-1]), "float32", tuple(steps), 1)


@pytest.mark.framework
def test_the_paths_stand_side_by_side_and_read_well_light_and_dark(show, tmp_path):
    finding = check(tmp_path, CAUSES["stride-rounding"].faulty, "--report", "out.html").finding
    page = show()
    assert texts(page, "article h2") == [finding["message"].replace("`", "")]
    assert texts(page, ".arrival .shape") == [str(o["shape"]) for o in finding["operands"]]
    sizes = [str(o["shape"][o["axis"]]) for o in finding["operands"]]
    assert texts(page, ".paths figcaption b") == sizes
    assert len(set(sizes)) == 2
    left, right = (node.bounding_box() for node in page.locator(".arrival").all())
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] < right["x"]
    assert page.locator(".diverges").count() == 1
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate(CONTRAST) >= 4.5
    assert len(backgrounds) == 2


@pytest.mark.framework
@pytest.mark.parametrize("guard", ["overlay", "portable"])
def test_images_that_the_script_made_are_pictured(guard, show, tmp_path):
    (tmp_path / "data").mkdir()
    Image.new("RGB", (5, 5)).save("data/07.png")  # the script overwrites this one
    check(tmp_path, GREY_IMAGES, "--report", "out.html", "--guard", guard)
    assert os.listdir("data") == ["07.png"]
    page = show()
    assert texts(page, ".offending .place") == ["07.png", "13.png"]
    assert texts(page, ".offending .dim") == ["24 x 16 grey PNG"] * 2
    assert texts(page, ".normal .dim") == ["24 x 16 RGB PNG"]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [24] * 3
    assert texts(page, ".spread .count") == ["18", "2"]


@pytest.mark.parametrize(
    ("left", "right", "trunk", "marked"),
    [
        ((22, 11), (22, 11, 5, 10), ["to 22", "to 11"], ["to 5"]),
        ((36, 18, 9), (18,), [], ["to 9"]),
        ((20, 7), (20, 8), ["to 20"], ["to 7", "to 8"]),
        (tuple(range(60, 20, -1)), (50,), [], ["to 49"]),
    ],
)
def test_the_step_that_diverges_is_marked(left, right, trunk, marked, show):
    page = show(outcome_of(operands=(path_through("a", *left), path_through("b", *right))))
    assert texts(page, ".trunk strong") == trunk
    assert texts(page, ".diverges:visible strong") == marked


def test_names_and_messages_stay_text(show):
    file, place = f"{HOSTILE}.png", Location(HOSTILE, 1)
    Image.new("L", (8, 8)).save(file)
    operand = Operand(HOSTILE, (None, 2), HOSTILE, (TrailStep(HOSTILE, (2,), place, HOSTILE),))
    outcome = outcome_of(
        {HOSTILE: f"</pre><script>alert(1)</script>{HOSTILE}"},
        message=f"`{HOSTILE}` {HOSTILE}",
        help=HOSTILE,
        notes=(HOSTILE * 40, "x" * 900),
        raised_at=place,
        change_at=(place,),
        when=When(HOSTILE),
        operands=(operand,),
        samples=(Sample((file,), 1, None, HOSTILE), Sample(record=HOSTILE)),
    )
    report = dataclasses.replace(
        outcome.report,
        findings=outcome.report.findings * 2,
        coverage=Coverage(not_covered=(HOSTILE,)),
        data=(DataSummary(HOSTILE, 2, (ShapeCount((1,), HOSTILE, 1),)),),
    )
    page = show(dataclasses.replace(outcome, report=report, traceback=HOSTILE))
    assert page.locator("script, [onerror], img:not(.frame > img)").count() == 0
    assert texts(page, "#f1 td.files div") == [printable(file)]
    assert page.locator("#f1 img").get_attribute("alt") == printable(file)
    assert "</pre><script>" in texts(page, ".listing")[0]
    page.set_viewport_size({"width": 380, "height": 700})
    assert not overflows(page)


def test_an_explained_log_is_written_where_the_settings_say(show, tmp_path):
    (tmp_path / "pyproject.toml").write_text('tool.dryfit.report = ["out.html", "out.sarif"]')
    log = "RuntimeError: stack expects each tensor to be equal size, but got [3, 8, 8] at entry 0"
    (finding,) = dryfit.explain(f"{log} and [1, 8, 8] at entry 5").findings
    assert finding.alternatives
    causes = [f"likely {finding.cause}", *finding.alternatives]
    assert texts(show(), ".kind .cause, .kind .place") == causes
    assert valid_run((tmp_path / "out.sarif").read_text())["results"][0]["ruleId"] == finding.cause


def test_ten_thousand_samples_are_folded(show):
    samples = tuple(Sample((f"{n}.wav",), n) for n in range(10_005))
    page = show(outcome_of(samples=samples, samples_complete=False))
    assert page.evaluate("document.body.scrollHeight") < 1500
    assert page.locator("td.files").count() == 10_000
    assert "the last 5 too" in page.inner_text("article")
    assert "There may be more" in page.inner_text("article")


def test_a_bare_finding_and_no_finding_leave_no_empty_parts(show):
    page = show(outcome_of(raised_at=Location("/cluster/train.py", 9)))
    assert texts(page, "h2, h3") == ["it differs", "How to fix it", "Not covered"]
    assert page.locator("pre, dd, table").count() == 0
    page = show(Outcome(Report("inconclusive"), traceback="Traceback\n  KeyError"))
    assert "says nothing of whether the shapes fit" in page.inner_text("header")
    assert texts(page, ".log div") == ["Traceback", "  KeyError"]
