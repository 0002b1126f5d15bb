import io
import warnings
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import spatialpca as sp


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def noise(calendar="standard", start="2000", freq="MS", **sizes):
    sizes = {"time": 48} | (sizes or {"lat": 5, "lon": 6})
    values = np.random.default_rng(0).normal(size=tuple(sizes.values()))
    coords = {
        dim: 10.0 + 2 * np.arange(sizes[dim]) for dim in sizes.keys() & {"lat", "lon", "level"}
    }
    coords["time"] = xr.date_range(start, periods=48, freq=freq, calendar=calendar)
    return xr.DataArray(values, coords, tuple(sizes), "rain", {"units": "mm/day"})


@pytest.fixture(scope="module")
def result():
    return sp.pca(noise(), 3)


def drawn(ax):
    return ax.collections[0].get_array().filled(np.nan)


def titles(figure):
    return [ax.get_title("left") for ax in figure.axes if ax.get_title("left")]


def series(ax):
    return next(line for line in ax.lines if line.get_label().startswith("PC"))


def rendered(figure, kind="png"):
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=40)
    return content.getvalue()


def test_default_figure_has_regression_maps_in_units_and_unit_pcs(result):
    figure = result.plot()
    shares = result.variance_fraction.values
    assert titles(figure)[2:4] == [f"Mode 2 ({shares[1]:.1%})", "PC 2"]
    np.testing.assert_allclose(drawn(figure.axes[2]), result.regression_maps.sel(mode=2))
    np.testing.assert_allclose(series(figure.axes[3]).get_ydata(), result.unit_pcs.sel(mode=2))
    norm = figure.axes[0].collections[0].norm
    assert norm.vmin == -norm.vmax
    assert "rain (mm/day)" in figure.axes[-1].get_xlabel()
    assert rendered(figure, "pdf").startswith(b"%PDF")


@pytest.mark.parametrize("kind", ["correlation", "explained_variance", "eofs"])
def test_other_kinds(result, kind):
    expected = getattr(result, kind if kind == "eofs" else f"{kind}_maps").sel(mode=3)
    np.testing.assert_allclose(drawn(sp.plot_map(result, 3, kind=kind)), expected)


def test_sparse_loadings_have_blank_zeros():
    sparse = sp.pca(noise(), 1, n_nonzero=7)
    eof = sparse.eofs.sel(mode=1)
    np.testing.assert_allclose(drawn(sp.plot_map(sparse)), eof.where(eof != 0))
    assert np.isfinite(drawn(sp.plot_map(sparse))).sum() == 7


def test_bootstrap_gives_stippling_and_error_bars():
    field = noise()
    field[:, :2] += 3 * np.random.default_rng(1).normal(size=(48, 1, 1))
    result = sp.pca(field, 2)
    intervals = sp.bootstrap(result, field, 30)
    (dots,) = (a for a in sp.plot_map(result, stipple=intervals).lines if a.get_gid() == "stipple")
    rows, columns = np.nonzero(intervals.significant.sel(mode=1).values)
    assert 12 <= len(rows) < 30
    expected = np.column_stack([field.lon[columns], field.lat[rows]])
    np.testing.assert_allclose(dots.get_xydata(), expected)
    bars = np.array(sp.plot_scree(result, intervals).collections[0].get_segments())
    to_percent = 100 * result.variance_fraction / result.eigenvalues
    np.testing.assert_allclose(bars[:, 0, 1], intervals.eigenvalue_low * to_percent)
    np.testing.assert_allclose(bars[:, 1, 1], intervals.eigenvalue_high * to_percent)
    with pytest.raises(ValueError, match="another grid"):
        sp.plot_map(result, stipple=intervals.isel(lat=slice(None, None, -1)))


def test_scree_has_norths_errors_where_they_have_a_meaning(result):
    bars = np.array(sp.plot_scree(result).collections[0].get_segments())
    expected = 200 * result.north_test().error / result.eigenvalues * result.variance_fraction
    np.testing.assert_allclose(np.ptp(bars[..., 1], axis=1), expected)
    rotated = sp.plot_scree(result.rotate())
    assert not rotated.collections and len(rotated.lines) == 1


def test_comparison_aligns_signs_and_shares_a_scale(result):
    figure = sp.plot_comparison({"fit": result, "opposite": -result.eofs.isel(mode=[0, 1])})
    assert len(titles(figure)) == 4
    np.testing.assert_allclose(drawn(figure.axes[0]), result.eofs.sel(mode=1))
    np.testing.assert_allclose(drawn(figure.axes[1]), drawn(figure.axes[0]))
    figure = sp.plot_comparison({"plain": result, "rotated": result.rotate()}, 1)
    assert figure.axes[0].collections[0].norm is figure.axes[1].collections[0].norm


def test_given_maps_keep_their_own_mode_numbers(result):
    ax = sp.plot_map(result.eofs.sel(mode=[2, 3]), 2)
    np.testing.assert_allclose(drawn(ax), result.eofs.sel(mode=3))
    assert ax.get_title("left") == "Mode 3"
    assert sp.plot_map(result.eofs.drop_vars("mode"), 2).get_title("left") == "Mode 2"


def test_a_single_map_keeps_its_label_in_a_comparison(result):
    figure = sp.plot_comparison({"known": result.eofs.sel(mode=2), "fit": result})
    assert titles(figure) == ["known", f"fit: mode 1 ({result.variance_fraction.values[0]:.1%})"]


def test_own_axes_and_figures_open_nothing_else(result):
    figure = Figure()
    axes = figure.subplots(4, 2)
    assert result.plot([1, 3], axes=axes[:2]) is figure
    assert sp.plot_comparison({"a": result, "b": result}, 1, axes=axes[2]) is figure
    assert sp.plot_pcs(result, ax=axes[3, 0]) is axes[3, 0]
    assert sp.plot_scree(result, ax=axes[3, 1]) is axes[3, 1]
    np.testing.assert_allclose(drawn(axes[1, 0]), result.regression_maps.sel(mode=3))
    assert result.plot(figure=Figure()).axes
    assert plt.get_fignums() == []


def test_levels_and_variables_get_their_own_panels():
    fields = xr.Dataset({"wind": noise(level=2, lat=5, lon=6), "rain": noise()})
    result = sp.pca(fields, 1)
    names = [title.partition(", ")[2] for title in titles(result.plot(pcs=False))]
    assert names == ["wind, level=10", "wind, level=12", "rain"]
    ax = sp.plot_map(result, variable="wind", select={"level": 12})
    np.testing.assert_allclose(drawn(ax), result.regression_maps.wind.sel(mode=1, level=12))
    with pytest.raises(ValueError, match="several maps"):
        sp.plot_map(result)
    with pytest.raises(ValueError, match="level has no 11"):
        result.plot(select={"level": 11})


@pytest.mark.parametrize(
    "sizes",
    [
        {"lat": 9},
        {"lat": 1, "lon": 7},
        {"lat": 1, "lon": 1},
        {"y": 4, "x": 5},
        {"cell": 6},
        {"level": 3, "lat": 4},
        {"level": 5, "lat": 1, "lon": 1},
        {"a": 1, "b": 1},
        {"a": 1, "b": 3, "c": 4},
    ],
    ids=str,
)
def test_grids_that_are_no_maps_show_every_cell(sizes):
    result = sp.pca(noise(**sizes), 1)
    figure = result.plot()
    rendered(figure)
    expected = result.regression_maps.values
    np.testing.assert_allclose(np.sort(drawn(figure.axes[0]), None), np.sort(expected, None))


@pytest.mark.parametrize(
    ("calendar", "start"), [("noleap", "0001"), ("360_day", "2290"), ("julian", "1850")]
)
def test_pcs_on_any_calendar(calendar, start):
    ax = sp.plot_pcs(sp.pca(noise(calendar, start), 1))
    np.testing.assert_allclose(series(ax).get_xdata(), int(start) + np.arange(48) / 12, atol=0.01)
    daily = sp.plot_pcs(sp.pca(noise(calendar, start, "D"), 1))
    assert daily.get_xticklabels()[0].get_text() == f"{start}-01-07"


def test_pcs_break_at_empty_samples_and_between_seasons():
    field = noise().where(lambda f: f.time != f.time[1])
    with warnings.catch_warnings(action="ignore"):
        line = series(sp.plot_pcs(sp.pca(field.sel(time=field.time.dt.month < 7), 1)))
    assert np.flatnonzero(np.isnan(line.get_ydata())).tolist() == [1, 6, 13, 20]


def test_members_are_thin_lines_about_their_mean():
    result = sp.pca(noise(member=3, x=8).drop_vars("time"), 1, dim=["member", "time"])
    ax = sp.plot_pcs(result)
    np.testing.assert_allclose(series(ax).get_ydata(), result.unit_pcs.mean("member")[:, 0])
    assert len(ax.lines) == 5


ODD = r"<script>$\nope{$ & $x^$</script>"


@pytest.fixture(scope="module")
def oddly_named():
    field = noise(site=3).rename(ODD).assign_attrs(long_name=ODD, units=ODD)
    return sp.pca(field.assign_coords(site=[ODD, "$a_$", "c"]).rename(site="$_$"), 2)


def test_dollar_signs_are_text(oddly_named):
    figure = oddly_named.plot()
    assert figure.get_suptitle() == f"PCA: {ODD}".replace("$", r"\$")
    assert rendered(figure) and rendered(sp.plot_comparison({ODD: oddly_named}, title=ODD))


def test_html_view_keeps_names_as_text(oddly_named):
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(oddly_named._repr_html_())
    assert "table" in tags and "script" not in tags
    assert {ODD, f"PCA: {ODD}", f"{oddly_named.variance_fraction.values[0]:.1%}"} <= set(texts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modes": 4}, "from 1 to 3; got 4"),
        ({"modes": []}, "from 1 to 3"),
        ({"kind": "map"}, "kind must be one of"),
        ({"limit": -1}, "positive"),
        ({"cmap": "reddish"}, "reddish"),
        ({"variable": "snow"}, "no variable 'snow'"),
        ({"select": {"depth": 1}}, "'depth'"),
        ({"axes": []}, "3 x 2 axes"),
    ],
)
def test_bad_options_leave_no_figure(result, options, message):
    with pytest.raises(ValueError, match=message):
        result.plot(**options)
    assert plt.get_fignums() == []


def test_each_figure_is_shown_once_in_jupyter():
    import nbclient
    import nbformat

    setup = (
        "import numpy as np, xarray as xr, spatialpca as sp\n"
        "r = sp.pca(xr.DataArray(np.random.rand(9, 4), dims=('time', 'x')), 1)\nr"
    )
    cells = [
        setup,
        "r.plot()",
        "figure = r.plot()",
        "sp.plot_comparison({'a': r})",
        "sp.plot_map(r)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, timeout=120).execute()
    shown = [
        [kind for out in cell.outputs for kind in out.get("data", ())] for cell in notebook.cells
    ]
    assert "text/html" in shown[0]
    assert [kinds.count("image/png") for kinds in shown] == [0, 1, 1, 1, 1]
