"""New results whose modes are combinations of a result's own: rotated, or with other signs."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ..core import rotation
from ..core.linear import correlation_root, spread, truncation
from ..core.messages import warn
from ..fields.axes import find_lat_lon, find_time, tidy
from ..fields.layout import SINGLE, canonical_positions
from ..fields.periods import has_dates, shared_labels
from ..fields.region import select_region
from ..fields.sphere import TOLERANCE, unit_vectors
from .label import peak_signs, stored_name
from .stored import Stored

Bounds = float | tuple[float, float] | None
Index: TypeAlias = xr.DataArray | pd.Series | np.ndarray


def rotate(stored: Stored, n_modes: int, power: float) -> xr.Dataset:
    if stored.is_sparse:
        raise ValueError("rotating sparse modes would fill in their zeros; rotate a dense fit")
    if stored.is_rotated:
        raise ValueError("these modes are already rotated; rotate the result that they came from")
    if not 1 <= power < np.inf:
        raise ValueError(f"power must be 1 for varimax, or more for promax; got {power!r}")
    eigenvalues = stored.dataset["eigenvalues"].values[:n_modes]
    if (held := np.count_nonzero(eigenvalues > 1e-14 * eigenvalues.max())) < n_modes:
        raise ValueError(f"only {held} of the {n_modes} modes hold variance; rotate no more")
    layout, scores = stored.layout, stored.scores[:, :n_modes]
    turned = rotation.rotate(stored.columns("eofs")[:n_modes], eigenvalues, power)
    if not turned.converged:
        warn("the rotation has not converged; its result says so in `converged`")
    signs = peak_signs(turned.eofs, canonical_positions(layout.grids)[layout.cells])
    mixing = turned.mixing * signs
    # The earlier modes' shares lie along orthogonal axes; the new PCs divide them anew.
    axes = np.linalg.qr(correlation_root(scores).T * spread(scores) @ mixing)[0]
    to_patterns = np.linalg.solve(mixing, truncation(stored.scores, n_modes))
    to_regression = mixing.T * spread(scores) / spread(scores @ mixing)[:, None]

    old = stored.dataset.isel(mode=slice(n_modes))
    values = {
        "pcs": old["pcs"].values @ mixing,
        "eigenvalues": turned.eigenvalues,
        "variance_fraction": old["variance_fraction"].values @ axes**2,
    }
    for part, eofs in layout.to_maps(turned.eofs * signs[:, None], ["mode"]).items():
        values[stored_name("eofs", part)] = eofs.values
        for name, weights in (("patterns", to_patterns), ("regression_maps", to_regression)):
            fitted_maps = stored.maps(name)[part].values[: weights.shape[1]]
            values[stored_name(name, part)] = np.tensordot(weights, fitted_maps, 1)
    new = {name: old.variables[name].copy(data=array) for name, array in values.items()}
    # Projection goes through the fitted modes, all of them, and then through the rotation.
    for name in ("eofs", "patterns"):
        for part, maps in stored.maps(name).items():
            dims = ("unrotated_mode", *maps.dims[1:])
            new[stored_name(f"unrotated_{name}", part)] = xr.Variable(dims, maps.values, maps.attrs)
    fitted = stored.dataset.variables["eigenvalues"]
    new["unrotated_eigenvalues"] = xr.Variable("unrotated_mode", fitted.values, fitted.attrs)
    new["rotation"] = xr.Variable(
        ("unrotated_mode", "mode"),
        np.pad(mixing, ((0, fitted.size - n_modes), (0, 0))),
        {"long_name": "matrix from the unrotated PCs to these"},
    )
    parameters = stored.parameters | {
        "rotation": {"n_modes": n_modes, "power": float(power)},
        "converged": stored.parameters["converged"] and turned.converged,
        "cell_arrays": [*stored.parameters["cell_arrays"], "unrotated_eofs", "unrotated_patterns"],
    }
    return old.assign(new).assign_attrs(parameters=json.dumps(parameters))


def orient(
    stored: Stored,
    modes: int | Sequence[int] | None,
    lat: Bounds,
    lon: Bounds,
    index: Index | None,
    variable: str | None,
) -> xr.Dataset:
    numbers = stored.dataset["mode"].values
    wanted = numbers if modes is None else np.atleast_1d(modes)
    if not np.isin(wanted, numbers).all():
        raise ValueError(f"modes must be from 1 to {len(numbers)}; got {modes!r}")
    if (index is None) == (lat is None and lon is None):
        raise ValueError("orient needs either a place, lat= and lon=, or a series, index=")
    leaning = _at_place(stored, lat, lon, variable) if index is None else _with_index(stored, index)
    chosen = np.isin(numbers, wanted)
    if (undecided := chosen & ~(np.abs(leaning) > 0)).any():
        raise ValueError(f"mode {numbers[undecided][0]} is zero or missing there, so has no sign")
    signs = xr.Variable("mode", np.where(chosen & (leaning < 0), -1.0, 1.0))
    maps = [
        stored_name(n, p) for n in ("eofs", "patterns", "regression_maps") for p in stored.variables
    ]
    old = stored.dataset.variables
    names = [name for name in (*maps, "pcs", "rotation") if name in old]
    flipped = {name: old[name].copy(data=(old[name] * signs).values) for name in names}
    earlier = set(stored.parameters.get("flipped_modes", []))
    changed = sorted(earlier ^ set(numbers[signs.values < 0].tolist()))
    parameters = json.dumps(stored.parameters | {"flipped_modes": changed})
    return stored.dataset.assign(flipped).assign_attrs(parameters=parameters)


def _at_place(stored: Stored, lat: Any, lon: Any, variable: str | None) -> np.ndarray:
    """Each regression map at the nearest used cell, or its area mean over a box."""
    part = next(iter(stored.variables)) if variable is None else variable
    if part not in stored.variables:
        names = "one field" if SINGLE in stored.variables else list(stored.variables)
        raise ValueError(f"no variable {variable!r}; the result has {names}")
    maps, area = stored.maps("regression_maps")[part], stored.maps("area_weight")[part]
    if np.ndim(lat) or np.ndim(lon):
        inside = select_region(maps * area, lat=lat, lon=lon)
        return inside.sum([dim for dim in inside.dims if dim != "mode"]).values
    lats, lons = find_lat_lon(area)
    if lats is None or lons is None or lat is None or lon is None or not abs(lat) <= 90:
        raise ValueError("a point needs lat= from -90 to 90 and lon=, on a grid that has both")
    used = area.notnull().values
    lats, lons = (a.variable.set_dims(dict(area.sizes)).values[used] for a in (lats, lons))
    return maps.values[:, used][:, _nearest_cell(lats, lons, lat, lon)]


def _nearest_cell(lats: np.ndarray, lons: np.ndarray, lat: float, lon: float) -> int:
    """Refuses a point that is over a degree, and over two cells, from the nearest."""
    places = unit_vectors(lats, lons)

    def degrees_from(place: np.ndarray) -> np.ndarray:
        return np.rad2deg(np.arccos((places @ place).clip(-1, 1)))

    away = degrees_from(unit_vectors(np.array(lat), np.array(lon)))
    cell = int(np.nanargmin(away))
    apart = degrees_from(places[cell])
    neighbour = np.sort(apart[apart > TOLERANCE])[:1]
    rows = np.diff(np.unique(lats))  # near a pole, neighbours in a row are much closer
    if away[cell] > max(2 * np.nanmax([0, *neighbour, np.nanmax(rows, initial=0)]), 1):
        raise ValueError(
            f"lat={lat:g}, lon={lon:g} is outside the field: its nearest cell, at "
            f"lat={lats[cell]:g}, lon={lons[cell]:g}, is {away[cell]:.0f} degrees away"
        )
    return cell


def _with_index(stored: Stored, index: Index) -> np.ndarray:
    """Each PC's covariance with the index, over the samples that both have."""
    pcs = stored.dataset["pcs"].reset_coords(drop=True)
    if isinstance(index, pd.Series) and has_dates(pcs):
        index = _dated(index)
    if not isinstance(index, xr.DataArray):
        if np.shape(index) != pcs.shape[:-1]:
            raise ValueError(f"index must have the shape {pcs.shape[:-1]}; got {np.shape(index)}")
        index = xr.DataArray(np.asarray(index), dims=stored.sample_dims)
    series = tidy(index).reset_coords(drop=True)
    if has_dates(pcs) and has_dates(series):
        time, (ours, theirs) = find_time(pcs), shared_labels(pcs, series)
        pcs = pcs.assign_coords({time: ours})
        series = series.rename({find_time(series): time}).assign_coords({time: theirs})
    if not series.dims or not set(series.dims) <= set(stored.sample_dims):
        raise ValueError(f"index must lie along {stored.sample_dims}; it has {series.dims}")
    pcs, series = xr.align(pcs, series)
    if series.count() < 3:
        raise ValueError(f"index shares {int(series.count())} dates with the PCs; it needs 3")
    return xr.cov(pcs, series, dim=list(stored.sample_dims)).values


def _dated(series: pd.Series) -> xr.DataArray | np.ndarray:
    """The series under its dates or years; its bare values if it has neither."""
    labels = series.index
    if isinstance(labels, pd.MultiIndex):
        return series.to_xarray()
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp()
    elif labels.inferred_type in ("string", "date"):
        with suppress(ValueError):
            labels = pd.to_datetime(labels, format="ISO8601")
    dated = xr.DataArray(series.to_numpy(float), {"time": labels.values})
    return dated if has_dates(dated) else dated.values
