"""The faults before and after the network, on the page and in the plot."""

import base64
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from interop.base.exhibits import BoxPair, ImagePair, SoundPair, TokenPair
from interop.base.remarks import Doubt
from interop.base.verdict import Cause, Divergence, Finding, Verdict, WrongLayer
from interop.report import page, plot
from interop.report.exhibits import boxes, images, sounds
from tests.report import verdicts
from tests.report.test_page import Page
from tests.report.verdicts import fault, program

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

GREY = np.full((6, 8, 3), 100, np.uint8)
BOX = np.array([[1.0, 2, 5, 4]])


def content(link):
    return base64.b64decode(link.partition(",")[2], validate=True)


def pixels(panel):
    return np.asarray(Image.open(io.BytesIO(content(panel.link))))


def with_every_exhibit(name, piece):
    exhibits = [
        ImagePair(name, GREY, GREY + 1),
        TokenPair(name, verdicts.tokens(piece), verdicts.tokens("a", piece)),
        SoundPair(name, np.arange(9.0), np.ones(9)),
        BoxPair(name, GREY, BOX, BOX + 1),
    ]
    return program(*(fault("unknown", exhibit, sources=(name,)) for exhibit in exhibits))


def test_the_difference_of_images_is_amplified_by_the_factor_that_it_states():
    port = GREY.copy()
    port[2, 3, 1] -= 5
    reference, _, difference = images.panels(ImagePair("a", GREY, port))
    assert (pixels(reference) == GREY).all()
    assert "amplified 51 times" in difference.caption
    assert np.argwhere(pixels(difference)).tolist() == [[2, 3, 1]]
    assert pixels(difference).max() == 5 * 51


def test_images_of_two_sizes_share_one_scale():
    reference, port, difference = images.panels(ImagePair("a", GREY, GREY[:, :4]))
    assert (reference.width, port.width, port.caption) == (1, 0.5, "drawn at 4×6")
    assert "stretched to 8×6" in difference.caption


def test_a_long_spectrogram_loses_no_click_and_has_its_low_bands_at_the_bottom():
    reference = np.tile(np.arange(3000.0), (4, 1))
    port = reference.copy()
    port[0, 1501] += 1
    difference = pixels(sounds.panels(SoundPair("a", reference, port))[2])
    assert np.argwhere(difference[..., 0]).tolist() == [[3, sounds.COLUMNS // 2]]


def test_sounds_of_two_lengths_share_one_scale():
    panels = sounds.panels(SoundPair("a", np.ones((2, 10)), np.zeros((2, 5))))
    assert [panel.width for panel in panels] == [1, 0.5, 0.5]
    assert (pixels(panels[0])[0, 0] != pixels(panels[1])[0, 0]).any()


def test_boxes_are_told_apart_by_their_dashes_and_those_out_of_sight_are_counted():
    port = np.array([[2, 2, 6, 5], [50, 50, 60, 60], [0.1, 0.1, 0.5, 0.5], [0, 0, np.inf, 1]])
    [panel] = boxes.panels(BoxPair("a", GREY, BOX, port))
    paths = ElementTree.fromstring(content(panel.link)).findall("{*}path")
    dashes = {path.get("d").partition("Z")[0]: path.get("stroke-dasharray") for path in paths}
    assert dashes == {"M1.0 2.0H5.0V4.0H1.0": "none", "M2.0 2.0H6.0V5.0H2.0": "7 5"}
    assert panel.caption.endswith(
        "4 boxes (1 with NaN or infinity, 1 outside the image, 1 smaller than a pixel)"
    )


@pytest.mark.parametrize("values", [[np.nan], [np.inf, -np.inf, 1], [1.7e308, -1.7e308], [0], []])
def test_any_values_give_pictures_that_open(values):
    def filled(*shape):
        return np.resize(values, shape) if values else np.empty((0, *shape[1:]))

    exhibits = [
        ImagePair("a", filled(2, 2, 3), GREY),
        ImagePair("a", GREY, filled(2, 2, 3)),
        SoundPair("a", filled(5), -filled(5)),
        SoundPair("a", np.ones(7), filled(5)),
        SoundPair("a", filled(2, 5), -filled(3, 4)),
        BoxPair("a", filled(2, 2, 3), filled(2, 4), BOX),
    ]
    links = Page(program(*(fault("unknown", exhibit) for exhibit in exhibits))).links
    assert links
    for link in links:
        if link.startswith("data:image/svg"):
            for path in ElementTree.fromstring(content(link)).findall("{*}path"):
                assert re.fullmatch(r"[-MHVZ\d. ]*", path.get("d"))
        else:
            Image.open(io.BytesIO(content(link))).load()


def test_faults_with_the_same_pictures_share_them():
    faults = [fault("a", ImagePair("a", GREY, GREY + change)) for change in (1, 1, 2)]
    assert len(Page(program(*faults)).links) == 2 * 3


def test_only_the_tokens_that_differ_are_marked():
    pair = TokenPair("", verdicts.tokens("a", " b", "c"), verdicts.tokens("a", "\n", "c"))
    [marked] = re.findall('<div class="differs">.*?</div>', page.render(program(fault("a", pair))))
    assert re.findall("<bdi>(.*?)</bdi>", marked) == ["␣b", "\\n"]


def test_a_users_text_stays_text_and_the_page_stays_small(tmp_path):
    plain = Page(with_every_exhibit("NAME", "PIECE"))
    hostile = Page(with_every_exhibit("'\"><i>$\u202e", "<i>&lt;$\u202e"))
    assert (hostile.tags, hostile.links) == (plain.tags, plain.links)
    assert hostile.text.count("'\"><i>$\\u202e") == plain.text.count("NAME") == 5
    assert hostile.text.count("<i>&lt;$\\u202e") == plain.text.count("PIECE") == 2
    assert len(page.render(with_every_exhibit("a " * 100_000, "b" * 100_000))) < 20_000
    assert tmp_path.name[-9:] not in page.render(with_every_exhibit(str(tmp_path / "a.png"), ""))
    noise = np.random.default_rng(0).integers(0, 256, (2, 512, 512, 3), np.uint8)
    assert len(page.render(program(fault("a", ImagePair("a", *noise))))) < 800_000


def test_the_page_tells_each_fault_once_in_causal_order():
    layer = WrongLayer("stem", None, Cause("padding-differs", "mend stem"))
    faults = fault("crop"), fault("scale"), fault("pooling", stage="postprocess")
    text = Page(program(*faults, wrong_layers=(layer,))).text
    order = ["mend crop", "effect of crop", "mend scale", "mend stem", "mend pooling"]
    assert [text.count(phrase) for phrase in order] == [1] * 5
    assert sorted(order, key=text.index) == order


@pytest.fixture
def charts(monkeypatch):
    """The axes of a verdict's plot."""

    def of(verdict):
        figures = []
        monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
        plot.png(verdict)
        return figures[0].axes

    return of


@pytest.mark.parametrize(
    ("verdict", "labels"),
    [
        (program(), ["20%", "20%"]),
        (program(shares={"preprocess": np.zeros(1)}), ["exact", "no fault"]),
        (program(fault("$")), ["wrong: 40×"]),
        (program(fault("a"), shares={"preprocess": np.array([np.nan])}), ["wrong"]),
        (program(fault("a"), shares={"preprocess": np.array([np.inf])}), ["wrong: infinite"]),
    ],
)
def test_without_a_network_the_plot_has_only_a_bar_for_each_stage(charts, verdict, labels):
    [chart] = charts(verdict)
    assert [text.get_text() for text in chart.texts] == labels
    assert not Page(verdict).links


def test_a_verdict_that_checked_nothing_has_no_empty_chart(charts):
    verdict = Verdict(reason=Doubt("nothing-recorded"), engines=("python", "port"))
    assert not charts(verdict)
    assert not Page(verdict).links


def test_the_charts_by_step_leave_out_the_stages_around_the_network(charts):
    trained = verdicts.agreeing(5)
    verdict = replace(
        trained,
        checked_stages=("preprocess", *trained.checked_stages),
        shares=trained.shares | {"preprocess": np.array([9.0])},
        finding=Finding(Divergence(2, "preprocess"), Cause("unknown", "")),
    )
    *_, by_step, by_stage = charts(verdict)
    assert by_step.get_legend_handles_labels()[1] == ["loss", "gradient", "update", "bound"]
    assert by_stage.texts[0].get_text() == "wrong: 9×"
