import base64
import io
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import matplotlib.image
import numpy as np
import pytest
from matplotlib.figure import Figure

from interop.base.remarks import Doubt
from interop.report import fonts, page, panels, plot, wording
from interop.report.curves import loss_table
from interop.report.paths import without_folders
from interop.text.printable import printable
from tests.report import verdicts

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


class Page(HTMLParser):
    def __init__(self, verdict):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(page.render(verdict).encode().decode())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def no_charts(monkeypatch):
    monkeypatch.setattr(plot, "svg", lambda verdict, chart: b"")


@pytest.mark.parametrize(
    "shape", ["long", "overflowing", "logs", "hostile", "empty", "all-nan", "extreme"]
)
def test_every_verdict_gives_a_page_that_holds_its_own_charts(shape):
    verdict = verdicts.SHAPES[shape]()
    found = Page(verdict)
    assert printable(wording.summary(verdict)) in found.text
    assert not found.tags & {"script", "link", "iframe"}
    [link] = found.links
    picture = base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"), validate=True)
    assert ElementTree.fromstring(picture).tag.endswith("svg")
    assert len(picture) < 500_000


def test_the_verdict_and_cause_come_first(no_charts):
    text = Page(verdicts.diverged()).text
    order = ["at step 3", "learning-rate-differs", "gradient-scaled", "2 of 3", "Step by step"]
    places = [text.index(phrase) for phrase in (*order, "Tensors", "2.22.0")]
    assert places == sorted(places)


def test_a_users_text_stays_text_everywhere(no_charts):
    hostile, plain = Page(verdicts.named(verdicts.HOSTILE)), Page(verdicts.named("NAME"))
    assert hostile.tags == plain.tags
    assert hostile.text == plain.text.replace("NAME", printable(verdicts.HOSTILE))


def test_the_page_names_no_folder_of_this_machine(no_charts, tmp_path):
    log = str(tmp_path / "port.log")
    verdict = replace(
        verdicts.from_logs(),
        engines=("a", log),
        reason=Doubt("start-untrained", value=log),
        remarks=verdicts.remarks_with(log),
        versions={"engine": log},
    )
    text = Page(verdict).text
    assert "port.log" in text
    assert tmp_path.name not in text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("read {here}/logs/a.log: 5 losses", "read a.log: 5 losses"),
        ("from '{here}/a.log' and {here}/b.log", "from 'a.log' and b.log"),
        (r"read C:\Users\me\a.log", "read a.log"),
        (r"read \\server\share\a.log", "read a.log"),
        (r"the texts '\\' and '\\n\\t'", None),
        ("hidden/kernel, /dense_7/MatMul, 1/255, https://example.org/usr/feed", None),
    ],
)
def test_only_folders_are_cut(text, expected, tmp_path, monkeypatch):
    here = tmp_path / "my 実験 runs"
    here.mkdir()
    monkeypatch.chdir(here)
    assert without_folders(text.format(here=here)) == (expected or text)


def test_the_png_ignores_the_users_matplotlib_settings():
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        picture = plot.png(verdicts.named(verdicts.HOSTILE + verdicts.JAPANESE))
    pixels = matplotlib.image.imread(io.BytesIO(picture))
    assert (pixels[0, -1] == 1).all()
    assert pixels.std() > 0.05


def test_a_character_that_no_font_has_is_drawn_as_its_escape():
    assert fonts.cover(["a\U0003fffd"]) == (["DejaVu Sans"], {0x3FFFD: r"\U0003fffd"})


def test_thinning_a_long_run_loses_no_spike():
    verdict = verdicts.agreeing(100_000)
    verdict.port.losses[77_777] = 5
    verdict.shares["loss"][33_333] = 9
    losses, shares = Figure().subplots(2)
    panels.losses(losses, loss_table(verdict), verdict.engines)
    panels.shares(shares, verdict)
    for line, spike in ((losses.lines[1], [77_777, 5]), (shares.lines[0], [33_333, 9])):
        points = np.asarray(line.get_xydata()).tolist()
        assert spike in points
        assert len(points) < 2500
    assert shares.get_yscale() == "log"
