"""A field's values as raw blocks of cells, and the checks on what can be fitted."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ..core.staging import cut_into_blocks
from ..core.work import Handle, Kept, Workspace
from .axes import find_time, tidy, tie_key_name
from .chunks import samples_first
from .layout import SINGLE
from .variables import helper_names

Dim = Hashable | Sequence[Hashable] | None


def variables_of(field: xr.DataArray | xr.Dataset) -> dict[str, xr.DataArray]:
    """The tidied variables to analyse, by name."""
    if isinstance(field, xr.DataArray):
        variables = {SINGLE: tidy(field)}
    elif isinstance(field, xr.Dataset):
        tidied = tidy(field)
        helpers = helper_names(tidied)
        variables = {str(n): tidied[n] for n in tidied.data_vars if n not in helpers}
        if not variables:
            raise ValueError("the Dataset has no data variables")
    else:
        raise TypeError(f"field must be an xarray DataArray or Dataset; got {type(field).__name__}")
    for name, variable in variables.items():
        if variable.dtype.kind not in "fiub":
            raise TypeError(
                f"{name or 'the field'} must hold real numbers; it holds {variable.dtype}"
            )
        if not variable.size:
            raise ValueError(
                f"{name or 'the field'} is empty: its sizes are {dict(variable.sizes)}"
            )
    return variables


def sample_dims(variables: Mapping[str, xr.DataArray], dim: Dim) -> tuple[Hashable, ...]:
    """The sample dimensions, with time last so that its steps are neighbours."""
    first = next(iter(variables.values()))
    time = find_time(first)
    if dim is None and time is None:
        raise ValueError(
            f"found no time axis among the dimensions {first.dims}; name the samples' with dim="
        )
    named = [time] if dim is None else list(dim) if isinstance(dim, list | tuple) else [dim]
    for name, variable in variables.items():
        if not named or not set(named) <= set(variable.dims):
            raise ValueError(
                f"the sample dimensions {tuple(named)} are not among those of "
                f"{name or 'the field'}, {variable.dims}"
            )
        if set(named) == set(variable.dims):
            raise ValueError(f"{name or 'the field'} has no dimension for space: {variable.dims}")
    return tuple(sorted(dict.fromkeys(named), key=lambda name: name == time))


@dataclass
class Source:
    """Raw blocks of every variable. A field's tie keys are rows below its own."""

    blocks: list[Handle]
    cells: list[np.ndarray]
    kept: list[Kept]
    itemsize: int
    has_tie_keys: bool

    @property
    def edges(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self.cells)])


def read_source(
    work: Workspace,
    variables: Mapping[str, xr.DataArray],
    dims: Sequence[Hashable],
    *,
    with_ties: bool,
    read_once: bool,
) -> Source:
    source, offset = Source([], [], [], 4, False), 0
    for variable in variables.values():
        array = as_array(variable, dims)
        if with_ties and (keys := tie_key(variable)) is not None:
            array = np.concatenate([array, as_array(keys, dims)])
            source.has_tie_keys = True
        cut = cut_into_blocks(work, array, read_once=read_once)
        source.blocks += cut.blocks
        source.cells += [cells + offset if offset else cells for cells in cut.cells]
        source.kept.append(cut.kept)
        source.itemsize = max(source.itemsize, array.dtype.itemsize)
        offset += int(np.prod(array.shape[1:]))
    return source


def tie_key(variable: xr.DataArray) -> xr.DataArray | None:
    """Values that are equal where samples should be tied, if the field carries them."""
    label = tie_key_name(variable)
    if label in variable.coords and set(variable[label].dims) == set(variable.dims):
        return variable[label].transpose(*variable.dims)
    return None


def as_array(field: xr.DataArray, dims: Sequence[Hashable]) -> Any:
    """The field's floating-point values as (sample, *space), lazy unless they are in memory."""
    array = samples_first(field, *dims).data
    kind = np.result_type(array.dtype, np.float32).newbyteorder("=")
    array = array.astype(kind if kind.itemsize <= 8 else np.float64, copy=False)
    shape = (-1, *array.shape[len(dims) :])
    if isinstance(array, da.Array):
        return array.reshape(shape, merge_chunks=False) if len(dims) > 1 else array
    return np.asarray(array).reshape(shape)
