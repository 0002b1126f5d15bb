"""North's rule of thumb for the sampling error of eigenvalues."""

import numpy as np
import xarray as xr

from ..fields.cycle import sample_follows
from .stored import Stored


def persistence(stored: Stored) -> np.ndarray:
    """Each PC's lag-one autocorrelation, over steps that cross no break in time."""
    layout = stored.layout
    follows = sample_follows(layout.samples)[layout.rows] & (np.diff(layout.rows, prepend=-2) == 1)
    later = np.flatnonzero(follows)
    scores = stored.scores - stored.scores.mean(axis=0)
    now, before = scores[later], scores[later - 1]
    sizes = np.sqrt((now**2).sum(axis=0) * (before**2).sum(axis=0))
    return ((now * before).sum(axis=0) / sizes.clip(1e-300)).clip(-0.999, 0.999)


def north_test(stored: Stored, n_effective: float | None) -> xr.Dataset:
    if stored.is_rotated or stored.is_sparse:
        raise ValueError(
            "North's rule is for the eigenvalues of a whole matrix, which "
            f"{'rotated' if stored.is_rotated else 'sparse'} modes are not; use bootstrap"
        )
    eigenvalues = stored.dataset["eigenvalues"].values
    if n_effective is None:
        # An eigenvalue is a variance, and squares of an AR(1) series persist as r squared.
        squared = persistence(stored) ** 2
        sizes = (len(stored.layout.rows) * (1 - squared) / (1 + squared)).clip(2)
    elif 0 < n_effective < np.inf:
        sizes = np.full(len(eigenvalues), float(n_effective))
    else:
        raise ValueError(f"n_effective must be a positive number; got {n_effective!r}")
    error = np.abs(eigenvalues) * np.sqrt(2 / sizes)
    apart = -np.diff(eigenvalues) > np.maximum(error[:-1], error[1:])
    columns = {
        "eigenvalue": (eigenvalues.copy(), "eigenvalue"),
        "error": (error, "sampling error of the eigenvalue"),
        "n_effective": (sizes, "effective number of samples"),
        "group": (np.cumsum([1, *apart]), "modes that share a number cannot be told apart"),
    }
    return xr.Dataset(
        {name: ("mode", values, {"long_name": about}) for name, (values, about) in columns.items()},
        {"mode": stored.dataset["mode"].values},
    )
