"""How alike two sets of modes are."""

import numpy as np
import xarray as xr

from ..fields.align import align_to_grid
from ..fields.layout import SINGLE, template
from .result import Result

Modes = Result | xr.DataArray | xr.Dataset


def congruence(first: Modes, second: Modes) -> xr.DataArray:
    """(mode, other_mode) cosines between the EOFs of two results, on the cells that both use.

    Either may be maps with a ``mode`` dimension instead, which are taken as they are.
    """
    ours, theirs = _unit_rows(first, second)
    coords = {"mode": np.arange(1, len(ours) + 1), "other_mode": np.arange(1, len(theirs) + 1)}
    return xr.DataArray((ours @ theirs.T).clip(-1, 1), coords, tuple(coords), "congruence")


def subspace_angles(first: Modes, second: Modes, n_modes: int | None = None) -> xr.DataArray:
    """The principal angles in degrees, largest first, between the spans of the leading modes.

    By default as many modes are taken from each as both have.
    """
    from scipy import linalg

    ours, theirs = _unit_rows(first, second)
    limit = min(len(ours), len(theirs))
    if n_modes is not None and not 1 <= n_modes <= limit:
        raise ValueError(f"n_modes must be from 1 to {limit}; got {n_modes!r}")
    angles = linalg.subspace_angles(ours[: n_modes or limit].T, theirs[: n_modes or limit].T)
    return xr.DataArray(np.degrees(angles), dims="angle", name="angles", attrs={"units": "degree"})


def _unit_rows(first: Modes, second: Modes) -> list[np.ndarray]:
    ours, theirs = _maps(first), _maps(second)
    if ours.keys() != theirs.keys():
        raise ValueError(f"the results' variables differ: {list(ours)} and {list(theirs)}")
    for part, maps in ours.items():
        theirs[part] = align_to_grid(
            theirs[part], template(maps, maps.dims[1:]), "the second result"
        )
    flat = [
        np.hstack([side[part].values.reshape(len(side[part]), -1) for part in ours])
        for side in (ours, theirs)
    ]
    shared = ~np.isnan(np.vstack(flat)).any(axis=0)
    if not shared.any():
        raise ValueError("the results have no used cell in common")
    rows = [side[:, shared] for side in flat]
    return [side / np.linalg.norm(side, axis=1, keepdims=True).clip(1e-300) for side in rows]


def _maps(modes: Modes) -> dict[str, xr.DataArray]:
    maps = modes.eofs if isinstance(modes, Result) else modes
    if not isinstance(maps, xr.DataArray | xr.Dataset) or "mode" not in maps.dims:
        raise TypeError("expected a result, or maps with a dimension 'mode'")
    parts = {SINGLE: maps} if isinstance(maps, xr.DataArray) else maps.data_vars
    return {str(name): part.transpose("mode", ...) for name, part in parts.items()}
