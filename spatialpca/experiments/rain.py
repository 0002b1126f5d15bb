"""Lim and Oh's precipitation case, and the same comparison on any other record."""

import calendar
import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from dask.utils import format_bytes
from matplotlib.figure import Figure

import spatialpca as sp

from ..core.work import memory_budget
from ..fields.archive import PLACEHOLDER
from ..fields.axes import find_dates, find_time
from ..fields.catalog import Catalog
from ..fields.months import parse_months
from ..fields.periods import as_period
from ..fields.source import sample_dims
from ..fields.sphere import Bounds
from ..plot.page import with_units
from . import figures
from .runs import Report

PAPER_SOURCE = "gpcp-daily"
PAPER_REGIONS = ("east-asia", "all")
PAPER_TIME = (1997, 2008)
PAPER_MONTHS = 8
N_MODES = 4
MOST_FOLDS = 12  # the paper's twelve years are held out one by one
MOST_EXACT_CELLS = 20_000  # above it, the many Kendall fits take the sampled solver
WORKING_COPIES = 8  # of the field, as its folds, reconstructions and errors
STATISTICS = {"max": "maximum", "min": "minimum"}


def precipitation(
    source: str | os.PathLike[str] = PAPER_SOURCE,
    *,
    variable: str | None = None,
    region: str | None = None,
    lat: Bounds | None = None,
    lon: Bounds | None = None,
    time: tuple[Any, Any] | None = None,
    months: str | int | Iterable[int] | None = None,
    how: str | None = None,
    catalog: str | os.PathLike[str] | None = None,
) -> Report:
    """Densities, reconstruction errors and maps of a season's rain, by the three methods.

    With the default source, what is left out is the paper's: August 1997-2008, on East Asia and
    on the globe. With another, it is every cell and every time step as it is.

    Parameters
    ----------
    source, variable, catalog
        A name in the catalog, or what `open_field` takes.
    region, lat, lon
        A name in the catalog or ``"all"``; or bounds.
    time
        The first and last year or date.
    months, how
        A season as for `seasonal`, and its statistic; by default the maximum.
    """
    entries, source = sp.open_catalog(catalog), os.fspath(source)
    is_papers = source == PAPER_SOURCE
    if is_papers:
        time, months = time or PAPER_TIME, PAPER_MONTHS if months is None else months
    if how is not None and months is None:
        raise ValueError(f"how={how!r} needs the months of a season")
    places = _places(entries, region, lat, lon, is_papers)
    season = None if months is None else parse_months(months)
    field = _open(entries, source, variable, time, season)
    subject = entries.datasets.get(source, {}).get("description") or Path(source).name
    if season is not None:
        field = sp.seasonal(field, season, how or "max")
        subject += f"\n{_season_name(season)} {STATISTICS.get(how or 'max', how)}"

    tables, drawn = [], dict[str, Figure]()
    for place, bounds in places.items():
        part = _in_memory(sp.select_region(field, **bounds) if bounds else field)
        table, pictures = _compare(part, f"{subject}, {_place_name(place, bounds)}")
        tables.append(table.assign(region=place)[["region", *table]])
        drawn |= {f"precipitation_{place}_{kind}": figure for kind, figure in pictures.items()}
    return Report({"precipitation": pd.concat(tables, ignore_index=True)}, drawn)


def _places(
    entries: Catalog, region: str | None, lat: Bounds | None, lon: Bounds | None, is_papers: bool
) -> dict[str, dict[str, Any]]:
    """The bounds of each place, by a name that is safe in a file's name and in a table."""
    if lat is not None or lon is not None:
        if region is not None:
            raise ValueError("give either a region or lat and lon bounds, not both")
        return {"box": {"lat": lat, "lon": lon}}
    names = [region] if region is not None else PAPER_REGIONS if is_papers else ["all"]
    found = {name: {} if name == "all" else entries.region(name) for name in names}
    return {
        re.sub(r"\W+", "-", name).strip("-"): {k: entry[k] for k in ("lat", "lon") if k in entry}
        for name, entry in found.items()
    }


def _open(
    entries: Catalog, source: str, variable: str | None, time: Any, season: list[int] | None
) -> xr.DataArray:
    period = (None, None) if time is None else as_period(time, "time")
    if source not in entries:
        return sp.select_time(sp.open_field(source, variable), *period)
    is_archive = PLACEHOLDER.search(str(entries.datasets[source]["source"]))
    years = [int(end) for end in map(str, period) if end.isdecimal()]
    if not is_archive or season is None or season[-1] < season[0] or len(years) < 2:
        return entries.open(source, variable, time=time)
    if years[0] > years[1]:
        raise ValueError(f"time must run forwards; got {years[0]} to {years[1]}")
    # Asking year by year spares downloading the months outside the season.
    parts = [
        entries.open(source, variable, time=(f"{year}-{season[0]:02}", f"{year}-{season[-1]:02}"))
        for year in range(years[0], years[1] + 1)
    ]
    return xr.concat(parts, find_time(parts[0]), join="exact", coords="minimal", compat="override")


def _in_memory(field: xr.DataArray) -> xr.DataArray:
    """Read the field once, for dozens of fits."""
    if field.nbytes > (limit := memory_budget() // WORKING_COPIES):
        raise MemoryError(
            f"the field takes {format_bytes(field.nbytes)}, and this experiment can hold "
            f"{format_bytes(limit)}; choose a season, region or period, or allow more memory"
        )
    return field.compute()


def _compare(field: xr.DataArray, title: str) -> tuple[pd.DataFrame, dict[str, Figure]]:
    names = _sample_names(field)
    if len(names) < N_MODES + 2:
        raise ValueError(
            f"{N_MODES} modes and a held-out sample need at least {N_MODES + 2} samples; "
            f"got {len(names)}"
        )
    title = f"{title}, {names[0]} to {names[-1]}"
    solver = "sampled" if field.size > MOST_EXACT_CELLS * len(names) else "exact"
    results = {
        "PCA": sp.pca(field, N_MODES),
        "Kendall": sp.kendall_pca(field, N_MODES, solver=solver),
        "Quantile": sp.quantile_pca(field, N_MODES),
    }
    error = partial(
        sp.reconstruction_error, field, N_MODES, options={"kendall": {"solver": solver}}
    )
    errors = {
        "training": error(holdout=None),
        "held_out": error(holdout="samples", folds=len(names) if len(names) <= MOST_FOLDS else 5),
    }
    columns = {f"{on}_{of}": errors[on][of].to_series() for of in ("rmse", "mae") for on in errors}
    cells = results["PCA"].parameters["n_cells"]
    table = pd.DataFrame(columns).rename_axis(index={"analysis": "method"}).reset_index()
    table = table.assign(samples=len(names), cells=cells)
    label = with_units(field.name, field.attrs)
    return table, {
        "densities": figures.densities(_four_maps(field, names), label, title),
        "errors": figures.reconstruction_errors(table, label, title),
        "maps": sp.plot_comparison(results, title=title, figure=Figure()),
    }


def _sample_names(field: xr.DataArray) -> list[str]:
    """Years where these tell the samples apart, else dates, else the time axis's own labels."""
    dates = find_dates(field)
    if dates is None:
        return [str(label) for label in field[sample_dims({"": field}, None)[0]].values]
    years, days = (dates.dt.strftime(form).values.tolist() for form in ("%Y", "%Y-%m-%d"))
    return years if len(set(years)) == len(years) else days


def _four_maps(field: xr.DataArray, names: list[str]) -> dict[str, np.ndarray]:
    """The values of four evenly spaced samples; the paper does not say which years it shows."""
    maps = field.transpose(find_time(field), ...).values.reshape(len(names), -1)
    present = np.flatnonzero(~np.isnan(maps).all(axis=1))
    chosen = present[np.linspace(0, len(present) - 1, 4).round().astype(int)]
    return {names[row]: maps[row][~np.isnan(maps[row])] for row in chosen}


def _season_name(season: list[int]) -> str:
    names = [calendar.month_name[month] for month in season]
    return names[0] if len(names) == 1 else "".join(name[0] for name in names)


def _place_name(place: str, bounds: dict[str, Any]) -> str:
    if place != "box":
        return place if bounds else "all cells"
    return ", ".join("{} {:g} to {:g}".format(k, *pair) for k, pair in bounds.items() if pair)
