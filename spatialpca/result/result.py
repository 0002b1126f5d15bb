"""The result of any method."""

import copy
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from . import files, html, remix, significance, transform
from .label import stored_name
from .stored import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Maps = Any
"""A DataArray; for an analysis of several variables, a Dataset with each one's maps."""


class Result:
    """Labelled modes. Immutable: every property is a fresh copy."""

    __slots__ = ("_stored",)

    def __init__(self, dataset: xr.Dataset) -> None:
        self._stored = Stored(dataset)

    @property
    def method(self) -> str:
        """``"pca"``, ``"kendall"`` or ``"quantile"``."""
        return self._stored.method

    @property
    def parameters(self) -> dict[str, Any]:
        """How the result was made, and what was left out."""
        return copy.deepcopy(self._stored.parameters)

    @property
    def n_modes(self) -> int:
        return self._stored.dataset.sizes["mode"]

    @property
    def converged(self) -> bool:
        return self._stored.parameters["converged"]

    @property
    def is_sparse(self) -> bool:
        return self._stored.is_sparse

    @property
    def eofs(self) -> Maps:
        """(mode, *space), of unit length in the area-weighted space; NaN at cells left out."""
        return self["eofs"]

    @property
    def pcs(self) -> xr.DataArray:
        """(*sample, mode); NaN at a sample that has no value at all."""
        return self["pcs"]

    @property
    def unit_pcs(self) -> xr.DataArray:
        """The PCs at unit variance, which go with ``regression_maps``."""
        pcs = self.pcs
        return pcs.copy(data=pcs.values / self._stored.scores.std(axis=0, ddof=1))

    @property
    def eigenvalues(self) -> xr.DataArray:
        return self["eigenvalues"]

    @property
    def variance_fraction(self) -> xr.DataArray:
        """Each mode's share; for sparse and oblique modes, what it adds to the earlier ones."""
        return self["variance_fraction"]

    @property
    def regression_maps(self) -> Maps:
        """(mode, *space), in the field's units per standard deviation of the PC."""
        return self["regression_maps"]

    @property
    def correlation_maps(self) -> Maps:
        """(mode, *space), each cell's correlation with the PC; NaN where it does not vary."""
        return self._stored.bundle(self._correlations(), "correlation_maps")

    @property
    def explained_variance_maps(self) -> Maps:
        """(mode, *space), the fraction of each cell's own variance that a PC explains."""
        about = {"long_name": "fraction of the cell's variance"}
        maps = {part: (m**2).assign_attrs(about) for part, m in self._correlations().items()}
        return self._stored.bundle(maps, "explained_variance_maps")

    def _correlations(self) -> dict[str, xr.DataArray]:
        maps = self._stored.maps("regression_maps")
        for part, deviation in self._stored.maps("deviation").items():
            ratio = maps[part].values / np.where(deviation.values > 0, deviation.values, np.nan)
            maps[part] = maps[part].copy(data=ratio.clip(-1, 1))
            maps[part].attrs = {"long_name": "correlation with the PC", "units": "1"}
        return maps

    def __getitem__(self, name: str) -> Maps:
        """Any of the result's arrays by name, such as ``"cell_status"`` or ``"loss"``."""
        stored = self._stored
        if name in stored.dataset.data_vars:
            return stored.dataset[name].copy()
        if name in (*stored.parameters["cell_arrays"], "cell_status"):
            return stored.bundle(stored.maps(name), name).copy(deep=True)
        raise KeyError(f"no array {name!r}; there are {', '.join(map(str, stored.dataset))}")

    def project(self, field: xr.DataArray | xr.Dataset) -> xr.DataArray:
        """Scores of another field, or of one map, on the same grid."""
        return transform.project(self._stored, field)

    def reconstruct(self, n_modes: int | None = None, *, pcs: xr.DataArray | None = None) -> Maps:
        """The field from the first modes, in its own units and with its mean; lazy when large.

        ``pcs`` are scores from ``project``, to use in place of the result's own.
        """
        pcs = self._stored.dataset["pcs"] if pcs is None else pcs
        if not isinstance(pcs, xr.DataArray) or "mode" not in pcs.dims:
            raise TypeError("pcs must be a DataArray with a dimension 'mode', as project returns")
        count = self._count(n_modes)
        if not np.isin(wanted := np.arange(1, count + 1), pcs["mode"]).all():
            raise ValueError(f"pcs must hold modes 1 to {count}; it has {pcs['mode'].values}")
        return transform.reconstruct(self._stored, count, pcs.sel(mode=wanted))

    def residuals(self, field: xr.DataArray | xr.Dataset, n_modes: int | None = None) -> Maps:
        """What the first modes leave of a field."""
        return transform.residuals(self._stored, field, self._count(n_modes))

    def rotate(self, n_modes: int | None = None, power: float = 1) -> "Result":
        """The first modes rotated by varimax, or by promax for a ``power`` above 1."""
        return Result(remix.rotate(self._stored, self._count(n_modes), power))

    def orient(
        self,
        modes: int | Sequence[int] | None = None,
        *,
        lat: remix.Bounds = None,
        lon: remix.Bounds = None,
        index: remix.Index | None = None,
        variable: str | None = None,
    ) -> "Result":
        """Flip modes, by default all, to be positive at a point, over a box, or with an index.

        ``lat`` and ``lon`` are numbers for a point and pairs for a box. ``variable`` says which of
        several variables' maps decides; by default the first.
        """
        return Result(remix.orient(self._stored, modes, lat, lon, index, variable))

    def north_test(self, n_effective: float | None = None) -> xr.Dataset:
        """Each eigenvalue's ``error``, and a ``group`` shared by modes that cannot be told apart.

        The effective sample size comes from each PC's autocorrelation unless given.
        """
        return significance.north_test(self._stored, n_effective)

    def _count(self, n_modes: int | None) -> int:
        if n_modes is None:
            return self.n_modes
        if not isinstance(n_modes, int | np.integer) or not 1 <= n_modes <= self.n_modes:
            raise ValueError(f"n_modes must be from 1 to {self.n_modes}; got {n_modes!r}")
        return int(n_modes)

    def plot(self, *arguments: Any, **options: Any) -> "Figure":
        """Maps and PC series; see ``plot_modes`` for the options."""
        from ..plot import plot_modes

        return plot_modes(self, *arguments, **options)

    def to_dataset(self) -> xr.Dataset:
        """Everything, as the one flat Dataset that ``save`` writes."""
        return self._with_correlations().copy(deep=True)

    def _with_correlations(self) -> xr.Dataset:
        maps = self._correlations().items()
        named = {stored_name("correlation_maps", part): m.variable for part, m in maps}
        return self._stored.dataset.assign(named)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write netCDF, or Zarr if the name ends in ``.zarr``. A failure keeps the earlier file."""
        files.save_dataset(self._with_correlations(), path)

    def _repr_html_(self) -> str:
        return html.render(self)

    def __repr__(self) -> str:
        parameters = self._stored.parameters
        shares = ", ".join(f"{share:.1%}" for share in self.variance_fraction.values[:8])
        return (
            f"<spatialpca.Result: {self.method}, {self.n_modes} modes of "
            f"{parameters['n_samples']} samples x {parameters['n_cells']} cells; variance {shares}"
            f"{', ...' * (self.n_modes > 8)}{'; not converged' * (not self.converged)}>"
        )


def load_result(path: str | os.PathLike[str]) -> Result:
    """Open what ``Result.save`` wrote."""
    dataset = files.load_dataset(path)
    derived = [stored_name("correlation_maps", part) for part in Stored(dataset).variables]
    return Result(dataset.drop_vars(derived))
