"""Reading a result's Dataset back as maps, templates and plain arrays."""

import json
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ..core.fit import Model
from ..fields.census import USED
from ..fields.layout import SINGLE, Layout, join_flat, template
from .label import stored_name


class Stored:
    """A view of a result's Dataset. Nothing that it returns may be changed in place."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset
        self.method = str(dataset.attrs["method"])
        self.parameters: dict[str, Any] = json.loads(dataset.attrs["parameters"])
        self.variables: dict[str, dict[str, Any]] = self.parameters["variables"]
        self.sample_dims: tuple[Hashable, ...] = dataset["pcs"].dims[:-1]

    @property
    def is_sparse(self) -> bool:
        return bool(self.parameters.get("n_nonzero") or self.parameters.get("penalty"))

    @property
    def is_rotated(self) -> bool:
        return "rotation" in self.parameters

    def maps(self, name: str) -> dict[str, xr.DataArray]:
        return {part: self.dataset[stored_name(name, part)] for part in self.variables}

    def bundle(self, maps: dict[str, xr.DataArray], name: str | None) -> Any:
        """One field's DataArray, or a Dataset with each variable's."""
        return maps[SINGLE].rename(name) if SINGLE in maps else xr.Dataset(maps)

    @cached_property
    def layout(self) -> Layout:
        statuses = self.maps("cell_status")
        pcs = self.dataset["pcs"]
        return Layout(
            grids={part: template(status, status.dims) for part, status in statuses.items()},
            samples=template(pcs, self.sample_dims),
            rows=np.flatnonzero(~np.isnan(pcs.values[..., 0])),
            cells=np.flatnonzero(join_flat(status.values for status in statuses.values()) == USED),
        )

    @property
    def scores(self) -> np.ndarray:
        """(n, k) PCs of the samples that were used."""
        pcs = self.dataset["pcs"].values
        return pcs.reshape(-1, pcs.shape[-1])[self.layout.rows]

    def flat(self, name: str, part: str) -> np.ndarray:
        """One variable's maps with their cells on the last axis."""
        values = self.dataset.variables[stored_name(name, part)].values
        return values.reshape(*values.shape[: values.ndim - self.layout.grids[part].ndim], -1)

    def columns(self, name: str, cells: np.ndarray | None = None) -> np.ndarray:
        """All variables' maps at some cells, by default those that were used."""
        parts = [self.flat(name, part) for part in self.variables]
        joined = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
        cells = self.layout.cells if cells is None else cells
        is_whole = len(cells) == joined.shape[-1] and (np.diff(cells) == 1).all()
        return joined if is_whole else joined.take(cells, axis=-1)

    @property
    def model_maps(self) -> list[str]:
        """The names of the maps that projection and reconstruction may use."""
        unused = ("regression_maps", "deviation", "tie_floors")
        return [name for name in self.parameters["cell_arrays"] if name not in unused]

    @property
    def small_arrays(self) -> Model:
        maps = {
            stored_name(name, part)
            for name in (*self.parameters["cell_arrays"], "cell_status")
            for part in self.variables
        }
        return {
            str(name): self.dataset.variables[name].values
            for name in self.dataset.data_vars
            if name not in maps and self.sample_dims[0] not in self.dataset.variables[name].dims
        }
