"""The way back from a sample x cell matrix to labelled maps and series."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from .axes import coordinate_variables

SINGLE = ""  # the name of a field that is not one of several variables


def template(field: xr.DataArray, dims: Sequence[Hashable]) -> xr.DataArray:
    """An array over some of the field's dimensions, with their labels and none of its data."""
    labels = coordinate_variables(field)
    own = {
        name: c.compute() if c.chunks else c
        for name, c in labels.items()
        if set(c.dims) <= set(dims)
    }
    coords = xr.Coordinates(
        own, {name: index for name, index in field.xindexes.items() if name in own}
    )
    nothing = np.broadcast_to(np.float32(0), [field.sizes[dim] for dim in dims])
    empty = xr.DataArray(nothing, coords, tuple(dims), field.name, dict(field.attrs))
    empty.encoding = {k: v for k, v in field.encoding.items() if isinstance(v, str)}
    return empty


@dataclass(frozen=True)
class Layout:
    """Where a matrix's rows and columns lie.

    Attributes
    ----------
    grids : a template of each variable's map, by name.
    samples : a template of a series.
    rows : each row's position in the flattened series.
    cells : each column's position in the flattened maps, laid end to end.
    """

    grids: Mapping[str, xr.DataArray]
    samples: xr.DataArray
    rows: np.ndarray
    cells: np.ndarray

    @cached_property
    def size(self) -> int:
        return sum(grid.size for grid in self.grids.values())

    @cached_property
    def _is_in_order(self) -> bool:
        return len(self.cells) == self.size and bool((self.cells[1:] > self.cells[:-1]).all())

    def to_maps(self, values: np.ndarray, dims: Sequence[str] = ()) -> dict[str, xr.Variable]:
        """Each variable's maps of (*dims, columns) values, NaN where a cell was left out."""
        if not self._is_in_order:
            kind = np.result_type(values, np.float32)
            spread = np.full((*values.shape[:-1], self.size), np.nan, kind)
            spread[..., self.cells] = values
            values = spread
        return self.split(values, dims)

    def split(self, flat: np.ndarray, dims: Sequence[str] = ()) -> dict[str, xr.Variable]:
        """Each variable's maps from values for every cell, left out or not."""
        maps, start = {}, 0
        for name, grid in self.grids.items():
            part = flat[..., start : start + grid.size].reshape(*flat.shape[:-1], *grid.shape)
            maps[name], start = xr.Variable((*dims, *grid.dims), part), start + grid.size
        return maps

    def to_series(self, values: np.ndarray, dims: Sequence[str] = ()) -> xr.Variable:
        """A series of (rows, *dims) values, NaN where a sample was left out."""
        spread = np.full((self.samples.size, *values.shape[1:]), np.nan)
        spread[self.rows] = values
        shape = (*self.samples.shape, *values.shape[1:])
        return xr.Variable((*self.samples.dims, *dims), spread.reshape(shape))

    def variable_of(self, columns: Any) -> np.ndarray:
        """The place among ``grids`` of some columns, given as an index."""
        ends = np.cumsum([grid.size for grid in self.grids.values()])
        return np.searchsorted(ends, self.cells[columns], side="right")

    def describe_cell(self, position: int) -> str:
        for name, grid in self.grids.items():
            if position < grid.size:
                return f"{name} {describe(grid, position)}".strip()
            position -= grid.size
        raise IndexError(position)


def describe(labelled: xr.DataArray, position: int) -> str:
    """The labels of one element, as in ``lat=10, lon=25``."""
    indexes = dict(zip(labelled.dims, np.unravel_index(position, labelled.shape), strict=True))
    point = labelled.isel(indexes)
    names = [name for name in labelled.coords if labelled[name].ndim]
    names = [name for name in names if name in labelled.dims] or names
    labels = {name: point[name].values[()] for name in names} or indexes
    return ", ".join(f"{name}={_as_text(label)}" for name, label in labels.items())


def _as_text(label: Any) -> str:
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, unit="auto"))
    return f"{label:g}" if isinstance(label, np.floating) else str(label)


def join_flat(maps: Iterable[np.ndarray]) -> np.ndarray:
    flat = [values.ravel() for values in maps]
    return flat[0] if len(flat) == 1 else np.concatenate(flat)


def canonical_positions(grids: Mapping[str, xr.DataArray]) -> np.ndarray:
    """Each cell's position if the variables and their dimensions were sorted by name."""
    positions, start = {}, 0
    kind = np.promote_types(np.int32, np.min_scalar_type(-sum(g.size for g in grids.values())))
    for name, grid in sorted(grids.items()):
        order = np.argsort([str(dim) for dim in grid.dims])
        counted = np.arange(start, start + grid.size, dtype=kind).reshape(
            np.take(grid.shape, order)
        )
        positions[name], start = counted.transpose(np.argsort(order)), start + grid.size
    return join_flat(positions[name] for name in grids)
