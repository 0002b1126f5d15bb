"""From a fit's plain arrays to the result's one flat Dataset."""

import json
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from .. import __version__
from ..core.blocks import Matrix
from ..core.fit import Extra, Fit
from ..fields.census import STATUSES, count_statuses
from ..fields.prepare import Prepared

FORMAT_VERSION = 1
OWN_DIMS = ("mode", "cycle_group", "fill_mode", "unrotated_mode")
DESCRIPTIONS = ("units", "long_name", "standard_name")
DANGLING_ATTRS = ("bounds", "climatology", "coordinates", "_FillValue", "missing_value")


def stored_name(name: str, variable: str) -> str:
    """The name under which one of several variables has its own map."""
    return f"{name}_{variable}" if variable else name


def peak_signs(eofs: np.ndarray, canonical: np.ndarray) -> np.ndarray:
    """The signs that make each mode's largest loading positive; the first of equals decides."""
    signs = np.ones(len(eofs))
    for index, mode in enumerate(eofs):
        size = max(mode.max(), -mode.min()) * (1 - 1e-9)
        peaks = np.flatnonzero((mode >= size) | (mode <= -size))
        if len(peaks) and mode[peaks[canonical[peaks].argmin()]] < 0:
            signs[index] = -1
    return signs


def label_fit(method: str, settings: dict[str, Any], prepared: Prepared, fit: Fit) -> xr.Dataset:
    """Takes over the fit's arrays: it changes them in place, and leaves the fit without maps."""
    layout, matrix = prepared.layout, prepared.matrix
    arrays = _signed_arrays(fit, matrix)
    fit.release_maps()
    if (floors := prepared.ties.floors) is not None:
        about = "level, slope and reach of the line on which dry samples lie"
        arrays["tie_floors"] = Extra(("floor_term", "cycle_group", "cell"), floors, about)
        settings = settings | {"tie_origin": prepared.ties.origin}
    cell_arrays = [name for name, array in arrays.items() if array.dims[-1:] == ("cell",)]
    variables: dict[str, xr.Variable] = {}
    for name in list(arrays):
        dims, values, long_name = arrays.pop(name)
        if dims[-1:] == ("cell",):
            labelled = layout.to_maps(values, dims[:-1])
        elif dims[:1] == ("sample",):
            labelled = {"": layout.to_series(values, dims[1:])}
        else:
            labelled = {"": xr.Variable(dims, values)}
        for part, variable in labelled.items():
            variable.attrs["long_name"] = long_name
            if name in ("regression_maps", "deviation"):
                variable = _in_field_units(variable, layout.grids[part], prepared.units[part])
            variables[stored_name(name, part)] = variable
    for part, status in layout.split(prepared.status).items():
        status.attrs = {
            "long_name": "whether the cell was used, or why not",
            "flag_values": np.arange(len(STATUSES), dtype=np.int8),
            "flag_meanings": " ".join(STATUSES),
        }
        variables[stored_name("cell_status", part)] = status
    coords = _coordinates(prepared, len(fit.eigenvalues), variables)
    record = _record(settings, prepared, fit) | {"cell_arrays": cell_arrays}
    attrs = {
        "Conventions": "CF-1.11",
        "source": f"spatialpca {__version__}",
        "spatialpca_format": FORMAT_VERSION,
        "method": method,
        "parameters": json.dumps(record, default=lambda value: value.tolist()),
    }
    return xr.Dataset(variables, coords, attrs)


def _signed_arrays(fit: Fit, matrix: Matrix) -> dict[str, Extra]:
    signs = peak_signs(fit.eofs, matrix.canonical)
    for maps in {id(m): m for m in (fit.eofs, fit.patterns, fit.regression)}.values():
        maps *= signs[:, None]
    return {
        "eofs": Extra(("mode", "cell"), fit.eofs, "EOF, of unit length when weighted by area"),
        "pcs": Extra(("sample", "mode"), fit.pcs * signs, "principal component"),
        "eigenvalues": Extra(("mode",), fit.eigenvalues, "eigenvalue"),
        "variance_fraction": Extra(("mode",), fit.variance_fraction, "fraction of variance"),
        "regression_maps": Extra(("mode", "cell"), fit.regression, "regression on the unit PC"),
        "patterns": Extra(("mode", "cell"), fit.patterns, "pattern for reconstruction"),
        "deviation": Extra(("cell",), fit.deviation, "standard deviation behind the maps"),
        "area_weight": Extra(("cell",), matrix.area, "relative cell area"),
        **fit.extras,
    }


def _in_field_units(variable: xr.Variable, grid: xr.DataArray, unit: float) -> xr.Variable:
    scaled = variable if unit == 1 else variable.copy(data=variable.values * unit)
    if "units" in grid.attrs:
        scaled.attrs["units"] = str(grid.attrs["units"]).split(" since ")[0]  # a difference
    return scaled


def _record(settings: dict[str, Any], prepared: Prepared, fit: Fit) -> dict[str, Any]:
    layout = prepared.layout
    left_out = count_statuses(prepared.status)
    return {
        **settings,
        **fit.notes,
        "converged": bool(fit.converged),
        "cycle": prepared.cycle,
        "ties_restored": prepared.ties_restored,
        "n_samples": len(layout.rows),
        "n_cells": left_out.pop("used"),
        "has_gaps": prepared.matrix.has_gaps,
        "left_out": left_out | {"empty_samples": layout.samples.size - len(layout.rows)},
        "variables": {
            part: {
                "name": None if grid.name is None else str(grid.name),
                "attrs": {key: str(grid.attrs[key]) for key in DESCRIPTIONS if key in grid.attrs},
                "divisor": prepared.units[part],
            }
            for part, grid in layout.grids.items()
        },
    }


def _coordinates(prepared: Prepared, n_modes: int, variables: Mapping[str, Any]) -> xr.Coordinates:
    own = _own_coordinates(n_modes, tuple(prepared.group_labels.tolist()))
    templates = (prepared.layout.samples, *prepared.layout.grids.values())
    dims = {dim for labelled in templates for dim in labelled.dims}
    taken = {*OWN_DIMS, *variables} | {dim for v in variables.values() for dim in v.dims} - dims
    if clashes := sorted(map(str, taken & dims)):
        raise ValueError(f"the result needs the name {clashes[0]!r}; rename that dimension")
    labels, indexes = dict(own.variables), dict(own.xindexes)
    for coords in (fresh_coordinates(labelled, without=taken) for labelled in templates):
        labels |= coords.variables
        indexes |= coords.xindexes
    return xr.Coordinates(labels, indexes)


@lru_cache(maxsize=16)
def _own_coordinates(n_modes: int, group_labels: tuple[int, ...]) -> xr.Coordinates:
    return xr.Coordinates({"mode": np.arange(1, n_modes + 1), "cycle_group": list(group_labels)})


def fresh_coordinates(labelled: xr.DataArray, without: Collection = ()) -> xr.Coordinates:
    """Copies with no inherited encoding, and only the attributes that a file can hold."""
    labels = {n: c.copy() for n, c in labelled.coords.variables.items() if n not in without}
    for variable in labels.values():
        variable.encoding = {}
        variable.attrs = {
            str(key): value if _is_storable(value) else str(value)
            for key, value in variable.attrs.items()
            if key not in DANGLING_ATTRS
        }
    return xr.Coordinates(labels, {n: i for n, i in labelled.xindexes.items() if n in labels})


def _is_storable(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "fiu" and value.ndim <= 1
    return isinstance(value, str | int | float) and not isinstance(value, bool)
