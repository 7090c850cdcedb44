from xml.etree import ElementTree

import pytest

from cvaudit.reports.figure import Curve, Panel, write_figure


def drawn(tmp_path, *panels):
    write_figure(tmp_path / "figure.svg", panels)
    return ElementTree.parse(tmp_path / "figure.svg").getroot()


def points(element):
    return [tuple(map(float, point.split(","))) for point in element.get("points").split()]


def test_epsilon_is_on_a_log_axis_and_the_band_surrounds_the_curve(tmp_path):
    curve = Curve("a", [0, 0.01, 0.1, 10], [1, 0.9, 0.5, 0.1], ([1, 0.8, 0.4, 0], [1, 1, 0.6, 0.2]))
    figure = drawn(tmp_path, Panel("phase", [curve]))
    (x0, y0), (x1, y1), (x2, y2) = points(figure.find(".//{*}polyline"))
    assert (x2 - x1, y2 - y1) == pytest.approx((2 * (x1 - x0), y1 - y0), abs=0.3)
    assert y1 > y0
    above, below = sorted(y for x, y in points(figure.find(".//{*}polygon")) if x == x1)
    assert above < y1 < below


@pytest.mark.parametrize("eps", [[0], [2], [1e-30, 1e30], [n / 7 for n in range(1, 200)]])
def test_any_grid_and_name_can_be_drawn(tmp_path, eps):
    figure = drawn(tmp_path, *[Panel("<b>&\0", [Curve("</text>", eps, [0.5] * len(eps))])] * 3)
    texts = [text.text for text in figure.findall(".//{*}text")]
    assert (texts.count("<b>&\\x00"), texts.count("</text>")) == (3, 3)
