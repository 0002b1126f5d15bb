import numpy as np
import pytest
import xarray as xr
from field_samples import make_field, no_compute
from numpy.testing import assert_allclose, assert_array_equal

import spatialpca as sp
from spatialpca.fields.months import parse_months


@pytest.mark.parametrize(
    ("given", "months"),
    [
        ("DJF", [12, 1, 2]),
        ("jjas", [6, 7, 8, 9]),
        ([1, 2, 3, 12], [12, 1, 2, 3]),
        ("11, 12, 01", [11, 12, 1]),
        (np.array([8]), [8]),
        (8, [8]),
        ("Aug", [8]),
        (["June", "July"], [6, 7]),
        ("annual", list(range(1, 13))),
    ],
)
def test_ways_to_name_months(given, months):
    assert parse_months(given) == months


@pytest.mark.parametrize("months", ["J", "DFJ", "", [], [0], [13], [1, 1], [1.5], None])
def test_bad_months(months):
    with pytest.raises(ValueError, match="1 to 12"):
        parse_months(months)


@pytest.mark.parametrize("calendar", [None, "noleap", "360_day"])
def test_december_joins_the_next_year_and_months_weigh_by_length(calendar):
    field = make_field(60, calendar=calendar)
    winters = sp.seasonal(field, "DJFM")
    assert winters.time.dt.year.values.tolist() == [2001, 2002, 2003, 2004]
    assert (winters.attrs["seasons_dropped"], winters.units, winters.dtype) == (2, "mm/day", "f4")
    months = field.sel(time=slice("2003-12", "2004-03"))
    assert_allclose(winters[-1], months.weighted(months.time.dt.days_in_month).mean("time"), 1e-6)


@pytest.mark.parametrize("how", ["mean", "sum", "max", "min"])
@pytest.mark.parametrize("chunks", [None, {"time": 1}, {"time": 200, "lon": 3}, {"lat": 2}])
def test_equal_to_resampling(how, chunks):
    field = make_field(1150, "D", "1999-12-02")
    expected = getattr(field.resample(time="QS-DEC"), how)()
    expected = expected.sel(time=["2000-12-01", "2001-12-01"])  # both ends are cut short
    with sp.set_options(memory="1MB"), no_compute():
        result = sp.seasonal((field.chunk(chunks) if chunks else field).T, "DJF", how)
    assert_allclose(result.T, expected, rtol=1e-5)


def test_a_gap_is_not_a_zero():
    field = xr.full_like(make_field(365, "D", "2001"), -2.0)
    field[160, 0, 0] = field[150:200, 0, 1] = np.nan
    expected = {
        "mean": [-2, np.nan, -2],
        "sum": [np.nan, np.nan, -184],
        "max": [np.nan, np.nan, -2],
    }
    for how, values in expected.items():
        assert_array_equal(sp.seasonal(field, "JJA", how)[0, 0, :3], values)
    assert_allclose(sp.seasonal(field, "JJA", "sum", min_coverage=0.4)[0, 0], -184)


def test_absent_steps_are_gaps():
    field = make_field(1095, "D", "2001").drop_sel(time="2002-07-04")
    assert_allclose(
        sp.seasonal(field, "JJA")[1], field.sel(time=slice("2002-06", "2002-08")).mean("time"), 1e-5
    )
    with pytest.warns(UserWarning, match="dropped: 2002"):
        assert sp.seasonal(field, "JJA", "sum").time.dt.year.values.tolist() == [2001, 2003]
    with pytest.warns(UserWarning, match="dropped: 2001"):
        assert sp.seasonal(make_field().drop_sel(time="2001-07-01"), "JJA").seasons_dropped == 1


@pytest.mark.parametrize("offset", [0, 2, 4])
@pytest.mark.parametrize("stride", [1, 5])
def test_pentads_and_records_without_leap_days_are_complete(offset, stride):
    days = xr.date_range("1999", "2005-12-31")
    days = days[(days.month != 2) | (days.day != 29)][offset::stride]
    field = make_field(len(days), "D").assign_coords(time=days)
    assert sp.seasonal(field, "DJF", "max").sizes["time"] == 6


def test_hours_and_reversed_time():
    field = make_field(24 * 62, "h", "2001-07-01 00:30")
    assert_array_equal(sp.seasonal(field[::-1], [8], "max")[0], field[24 * 31 :].max("time"))
    with pytest.raises(ValueError, match="no complete season"):
        sp.seasonal(field[:-1], [8])


def test_bad_options():
    with pytest.raises(ValueError, match="mean, sum, max, min; got 'median'"):
        sp.seasonal(make_field(), "DJF", "median")
    with pytest.raises(TypeError, match="ndarray"):
        sp.seasonal(np.ones(3), "DJF")
