import numpy as np
import plotly.graph_objects as go
import pytest
from matplotlib import font_manager

import sliceloop as sl
from sliceloop.report.images import drawn
from sliceloop.report.page import label

STARTS = {"pdf": b"%PDF", "svg": b"<?xml", "png": b"\x89PNG"}


@pytest.fixture(scope="module")
def run():
    return sl.run(sl.Scenario(seconds=5, cells=[{"users": (1, 1, 1)}]))


@pytest.mark.parametrize("suffix", STARTS)
def test_the_suffix_decides_the_format(cli, run, tmp_path, suffix):
    assert cli("report", run.path, "-o", tmp_path / f"a.{suffix}", "--chart", 2).code == 0
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(STARTS[suffix])


def test_a_figure_is_a_column_wide_with_a_panel_for_each_chart(run, tmp_path):
    figure = run.plot()
    saved = sl.save_figure(figure, str(tmp_path / "run.pdf")).read_bytes()
    assert b"/MediaBox [ 0 0 252 " in saved
    assert b"/Type3" not in saved
    titles = [panel.get_title() for panel in drawn(figure).axes]
    assert titles == [note.text for note in figure.layout.annotations]


def test_values_gaps_intervals_and_names_are_kept():
    name = '_a <b>&"c" $x^$'
    figure = go.Figure().add_scatter(x=[0, 1, 2], y=[3, None, 5], name=label(name))
    canvas = drawn(figure.update_layout(showlegend=True, yaxis_title="ms"))
    np.testing.assert_array_equal(canvas.axes[0].lines[0].get_ydata(), [3, np.nan, 5])
    assert canvas.legends[0].get_texts()[0].get_text().strip() == name
    assert canvas.axes[0].get_ylabel() == "ms"

    bars = go.Figure().add_bar(x=["a", "b"], y=[1, 2], error_y={"array": [0.5, 0.25]})
    (panel,) = drawn(bars.add_bar(x=["b"], y=[4])).axes
    boxes = [(*bar.get_center().round(2),) for bar in panel.patches]
    assert boxes == [(-0.2, 0.5), (0.8, 1), (1.2, 2)]
    assert panel.collections[0].get_segments()[0][:, 1].tolist() == [0.5, 1.5]


@pytest.mark.parametrize(
    ("name", "chart", "cause"),
    [("a.jpg", None, "change the suffix"), ("a.html", 1, "suffix"), ("a.png", 99, "no chart 99")],
)
def test_what_cannot_be_saved_is_refused(run, tmp_path, name, chart, cause):
    with pytest.raises(sl.UserError, match=cause):
        run.report(tmp_path / name, chart)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("trace", "cause"),
    [
        (go.Pie(values=[1, 2]), "a pie"),
        (go.Bar(x=[1, 2], y=[3, 4], orientation="h"), "not on its y axis"),
        (go.Scatter(x=np.array(["2020-01-01"], "datetime64[ns]"), y=[1]), "dates"),
        (go.Scatter(y=[1, 2], marker_size=[3, 4]), "for each point"),
        (go.Scatter(y=[1, 2], yaxis="y2"), "a second axis"),
    ],
)
def test_what_would_be_drawn_wrongly_is_refused(tmp_path, trace, cause):
    figure = go.Figure(trace, {"yaxis2": {"overlaying": "y"}})
    with pytest.raises(sl.UserError, match=cause):
        sl.save_figure(figure, tmp_path / "a.png")
    assert not list(tmp_path.iterdir())


def test_a_trace_with_no_uplink_is_saved(cli, tmp_path):
    (trace := tmp_path / "embb.csv").write_text(
        "time_s,direction,ip_bytes\n0,downlink,99\n1,downlink,99\n"
    )
    assert cli("trace", "plot", trace, "-o", tmp_path / "a.svg", "--chart", 2).code == 0


@pytest.mark.filterwarnings("error:Glyph")
def test_letters_that_the_usual_font_lacks_come_from_another_or_are_refused(monkeypatch, tmp_path):
    own = [one for one in font_manager.fontManager.ttflist if "mpl-data" in one.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    figure = go.Figure().add_bar(x=["\N{HIRAGANA LETTER NO}"], y=[1])  # in Matplotlib's STIX
    assert b"STIX" in sl.save_figure(figure, tmp_path / "a.pdf").read_bytes()
    with pytest.raises(sl.UserError, match="no installed font has 網"):
        sl.save_figure(figure.update_yaxes(title="網"), tmp_path / "b.pdf")
