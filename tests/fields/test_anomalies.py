import dask.array as da
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback
from dask.sizeof import sizeof
from field_samples import make_field, no_compute
from numpy.testing import assert_allclose, assert_array_equal

import spatialpca as sp

WIDE = {"lat": np.linspace(-60, 60, 20), "lon": np.arange(0.0, 360, 6)}


def by_group(field, key, base=None):
    key = key.rename("key")
    chosen = slice(None) if base is None else base
    means = field[chosen].astype(float).groupby(key[chosen]).mean()
    return field.values - means.sel(key=key).values


@pytest.mark.parametrize("calendar", [None, "noleap", "360_day"])
@pytest.mark.parametrize(
    ("freq", "n", "cycle"), [("MS", 50, "month"), ("D", 1900, "day"), ("YS", 9, "none")]
)
def test_equal_to_grouped_means(calendar, freq, n, cycle):
    field = make_field(n, freq, calendar=calendar)
    field = field.where(field < 6)
    dt = field.time.dt
    result = sp.anomalies(field.T)
    assert (result.dtype, result.dims) == (np.float32, field.T.dims)
    assert result.attrs == {"units": "mm/day", "anomaly_cycle": cycle}
    assert_allclose(result.T, by_group(field, dt.month * 100 + dt.day), atol=1e-6)


def test_pentads_and_hours():
    days = xr.date_range("2000", "2004-12-31")
    days = days[(days.month != 2) | (days.day != 29)][2::5]
    field = make_field(len(days)).assign_coords(time=days)
    assert_allclose(
        sp.anomalies(field), by_group(field, field.time.copy(data=np.arange(365) % 73)), atol=1e-6
    )
    field = make_field(2920, "6h", "2001")
    half = (field.values[:1460] - field.values[1460:]) / 2
    assert_allclose(sp.anomalies(field)[:1460], half, atol=1e-6)


def test_whole_years_with_a_base_period():
    field = make_field(10).assign_coords(time=np.arange(1948, 1958))
    result = sp.anomalies(field, base_period=(1950, 1953))
    assert_allclose(result, field - field[2:6].mean("time"), atol=1e-6)
    assert_array_equal(result.time, field.time)


def test_a_base_period_without_a_leap_day_lends_the_day_before():
    field = make_field(1461, "D", "2001")
    result = sp.anomalies(field, base_period=("2001", "2002"))
    expected = field.sel(time="2004-02-29") - field.sel(time=["2001-02-28", "2002-02-28"]).mean(
        "time"
    )
    assert_allclose(result.sel(time="2004-02-29"), expected, atol=1e-6)


def test_detrending_is_least_squares_with_the_cycle():
    field = make_field(100, dtype="f8") + 0.05 * np.arange(100)[:, None, None]
    field = field.where(np.random.default_rng(1).random(field.shape) > 0.1)
    result = sp.anomalies(field, detrend=True)
    design = np.column_stack([np.arange(100), np.eye(12)[np.arange(100) % 12]])
    for series, found in zip(field.values[:, 0].T, result.values[:, 0].T, strict=True):
        ok = ~np.isnan(series)
        fit = design @ np.linalg.lstsq(design[ok], series[ok])[0]
        assert_allclose(found, series - fit, atol=1e-9)
    assert np.shares_memory(result[f"tie_key_{field.name}"].values, field.values)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("detrend", [False, True])
def test_constant_cells_become_exactly_zero(dtype, detrend):
    field = xr.full_like(make_field(500, dtype=dtype), 271.35)
    assert not sp.anomalies(field, detrend=detrend).values.any()


def test_an_infinity_stays_in_its_place():
    field = make_field()
    field[3, 1, 1] = np.inf
    assert np.argwhere(~np.isfinite(sp.anomalies(field).values)).tolist() == [[3, 1, 1]]


@pytest.mark.parametrize("chunks", [{"time": 70}, {"time": 400, "lon": 25}, {"lat": 3}])
@pytest.mark.parametrize("memory", ["1MB", "1GB"])
@pytest.mark.parametrize("options", [{}, {"detrend": True, "base_period": (2001, 2002)}])
def test_any_chunking_and_budget_give_one_answer(chunks, memory, options):
    field = make_field(1200, "D", **WIDE)
    field = field.where(field < 7).clip(min=1)
    with sp.set_options(memory=memory), no_compute():
        lazy = sp.anomalies(field.chunk(chunks), **options)
    result = lazy.compute()
    xr.testing.assert_allclose(result, sp.anomalies(field, **options), atol=1e-6)
    if not options:
        tied = field.values[400] == field.values[765]
        assert tied.any()
        assert_array_equal(result.values[400][tied], result.values[765][tied])


@pytest.mark.parametrize(("freq", "detrend"), [("MS", False), ("D", False), ("D", True)])
def test_a_field_chunked_by_time_is_never_held(freq, detrend):
    reads, held = [], [0]

    def read():
        reads.append(1)
        return np.ones((40, 20, 60), "f4")

    def measure(key, result, graph, state, worker):
        held.append(sum(map(sizeof, state["cache"].values())))

    field = make_field(3000, freq, "1800", **WIDE)
    chunks = da.core.normalize_chunks((40, 20, 60), field.shape)
    field = field.copy(data=da.map_blocks(read, chunks=chunks, meta=field.values[:0, :0, :0]))
    with sp.set_options(memory="4MB"), Callback(posttask=measure):
        result = sp.anomalies(field, detrend=detrend)
        assert abs(result).max().compute(num_workers=2) == 0
    assert max(held) < 4e6 < field.nbytes / 3
    if freq == "MS":
        assert len(reads) == 2 * 75


def test_streaming_on_a_cluster(client):
    field = make_field(240, **WIDE)
    expected = sp.anomalies(field, detrend=True)
    lazy = field.chunk(time=20)
    shuffled = field.copy(data=field.chunk(lat=4).data.rechunk((20, -1, -1), method="p2p"))
    with sp.set_options(memory="1MB"):
        for source in (lazy, lazy.persist(), shuffled):
            result = sp.anomalies(source, detrend=True)
            assert_allclose(result, expected, atol=1e-6)
            assert_allclose(source - result, field - expected, atol=1e-5)
            assert_allclose(sp.seasonal(source, "DJF"), sp.seasonal(field, "DJF"), rtol=1e-6)


@pytest.mark.parametrize("memory", ["1MB", "1GB"])
@pytest.mark.parametrize(("lazy_new", "lazy_old"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_new_data_get_the_references_climatology_and_trend(memory, lazy_new, lazy_old):
    field = make_field(120, **WIDE)
    expected = sp.anomalies(field, detrend=True)[100:105]
    new, old = field[100:105], field.isel(lat=slice(None, None, -1)).T
    with sp.set_options(memory=memory), no_compute():
        new, old = new.chunk(lon=25) if lazy_new else new, old.chunk(time=7) if lazy_old else old
        series, single = (sp.anomalies(x, reference=old, detrend=True) for x in (new, new[2]))
    xr.testing.assert_allclose(series, expected, atol=1e-6)
    xr.testing.assert_allclose(single, expected[2], atol=1e-6)


def test_members_against_one_reference():
    field = make_field()
    members = xr.concat([field, field + 1], "member")
    result = sp.anomalies(members, reference=field.chunk(time=5))
    assert_allclose(result[1], sp.anomalies(field) + 1, atol=1e-5)


def test_datasets_carry_each_variables_input():
    field = make_field()
    dataset = xr.Dataset({"a": field, "b": 2 * field.T, "height": field[0].drop_vars("time")})
    result = sp.anomalies(dataset, detrend=True)
    assert_allclose(result.b.T, 2 * sp.anomalies(field, detrend=True), atol=1e-5)
    assert_array_equal(result.height, dataset.height)
    summer = sp.seasonal(sp.select_region(result, lon=(-50, 50)), "JJA")
    expected = sp.seasonal(sp.select_region(dataset, lon=(-50, 50)), "JJA")
    assert_array_equal(summer.tie_key_b, expected.b)
    assert summer.a.attrs["anomaly_cycle"] == "none"


def test_a_large_unchunked_file_stays_on_disk(tmp_path):
    field = make_field(240, **WIDE)
    field.to_netcdf(tmp_path / "a.nc")
    with xr.open_dataarray(tmp_path / "a.nc") as opened, sp.set_options(memory="2MB"):
        result = sp.anomalies(opened)
        assert result.chunks
        assert_allclose(result, sp.anomalies(field), atol=1e-6)


def test_saved_anomalies_are_not_packed_like_their_source(data, tmp_path):
    with xr.open_dataset(data / "era5_expver_dimension.nc") as dataset:
        result = sp.anomalies(dataset.t2m)
    result.to_netcdf(tmp_path / "a.nc")
    assert result.shape == (1006, 5, 5)
    assert xr.load_dataarray(tmp_path / "a.nc").equals(result)


@pytest.mark.parametrize(
    ("field", "options", "message"),
    [
        (make_field(12), {}, "too short"),
        (make_field(), {"base_period": (1961, 1990)}, "outside the record, 2000-01-01"),
        (make_field(), {"base_period": ("2000-01", "2000-06")}, "no month like that of 2000-07"),
        (make_field(), {"base_period": 2000}, "a start and an end"),
        (make_field(), {"cycle": "week"}, "season, month"),
        (make_field(), {"reference": make_field(5, "YS")}, "no annual cycle"),
        (make_field(), {"reference": make_field(lat=[0, 1])}, "different grid"),
        (make_field().isel(time=0, drop=True), {}, r"none among \(lat, lon\)"),
    ],
)
def test_refusals(field, options, message):
    with pytest.raises(ValueError, match=message):
        sp.anomalies(field, **options)


def test_doubtful_climatologies_are_warned_of():
    with pytest.warns(UserWarning, match="only 2000-01-01 to 2001-12-01"):
        sp.anomalies(make_field(), base_period=(1991, 2001))
    with pytest.warns(UserWarning, match="11 steps"):
        sp.anomalies(make_field(13))


def test_a_reference_with_a_shorter_step_is_refused():
    months, days = make_field(72), make_field(1096, "D")
    monthly_means = days.resample(time="MS").mean()
    for field, reference, message in (
        (sp.seasonal(months, "JJA"), months, "same seasonal"),
        (sp.seasonal(months, "JJA")[0], months, "same seasonal"),
        (sp.seasonal(months, "JJA"), sp.seasonal(months, "DJF"), "months 12,1,2"),
        (months.resample(time="YS").mean(), months, "step of a year"),
        (monthly_means, days, "step of a month"),
        (monthly_means[24:], days[:731], "step of a month"),
    ):
        with pytest.raises(ValueError, match=message):
            sp.anomalies(field, reference=reference)
    told = sp.anomalies(monthly_means, reference=days, cycle="month")
    assert_allclose(told, sp.anomalies(monthly_means), atol=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("field", [make_field(72), make_field(1461, "D")])
def test_pieces_of_the_reference(field):
    for piece in (3, slice(2), *(slice(6, None, n) for n in (3, 5, 12, 30)), [1, 9, 50]):
        result = sp.anomalies(field[piece], reference=field)
        assert_allclose(result, sp.anomalies(field)[piece], atol=1e-6)


def test_later_steps_that_may_be_means_are_warned_of():
    field = make_field(96)
    with pytest.warns(UserWarning, match="give cycle='month'"):
        result = sp.anomalies(field[54::12], reference=field[:48])
    assert_allclose(result, sp.anomalies(field, reference=field[:48])[54::12])
