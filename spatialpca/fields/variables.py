"""What the steps on a field share: Datasets, and the labels that outlive a change of values."""

from collections.abc import Callable, Hashable
from typing import Any

import xarray as xr

from .area import find_area, is_area
from .axes import TIE_KEY, Field, find_time, tie_key_name

_RANGE_ATTRS = ("actual_range", "valid_range", "valid_min", "valid_max", "unpacked_valid_range")
_LABEL_ENCODING = ("cell_measures", "grid_mapping")


def check_field(field: Any, what: str = "field") -> None:
    if not isinstance(field, xr.DataArray | xr.Dataset):
        kind = type(field).__name__
        raise TypeError(f"{what} must be an xarray DataArray or Dataset; got {kind}")


def bounds_names(dataset: xr.Dataset) -> set[str]:
    """The variables that hold the edges of cells or of time steps."""
    declared = {
        str({**variable.encoding, **variable.attrs}.get(key))
        for variable in dataset.variables.values()
        for key in ("bounds", "climatology")
    }
    endings = ("_bnds", "_bounds", "_bound")
    return {str(n) for n in dataset.variables if n in declared or str(n).endswith(endings)}


def forget_bounds(field: Field) -> Field:
    """With coordinates that no longer name bounds, for when those are not carried along."""
    field = field.copy(deep=False)
    for coordinate in field.coords.variables.values():
        for key in ("bounds", "climatology"):
            coordinate.attrs.pop(key, None)
            coordinate.encoding.pop(key, None)
    return field


def helper_names(dataset: xr.Dataset) -> set[Hashable]:
    """The variables that describe the data: bounds, areas, projections and flags."""
    helpers: set[Hashable] = set(bounds_names(dataset))
    for name, variable in dataset.data_vars.items():
        helpers.update(str(variable.attrs.get("ancillary_variables", "")).split())
        helpers.add(find_area(variable, dataset))
        if variable.ndim == 0 or is_area(name, variable.variable):
            helpers.add(name)
    return helpers


def own_variable(dataset: xr.Dataset, name: Any) -> xr.DataArray:
    """One variable, with its own tie key and not the others'."""
    field = dataset[name]
    keys = {label for label in field.coords if str(label).startswith(TIE_KEY)}
    return field.drop_vars(keys - {tie_key_name(field)})


def with_tie_key(field: xr.DataArray, keys: xr.Variable) -> xr.DataArray:
    name = tie_key_name(field)
    return field.assign_coords({name: keys}).assign_attrs({TIE_KEY: name})


def map_variables(
    function: Callable[[xr.DataArray], xr.DataArray],
    dataset: xr.Dataset,
    applies: Callable[[xr.DataArray], bool],
) -> xr.Dataset:
    """Apply a step to the variables that it suits. Bounds are dropped, and the rest are kept."""
    if bounds := bounds_names(dataset):
        dataset = forget_bounds(dataset.drop_vars(bounds))
    fields = {name: own_variable(dataset, name) for name in dataset.data_vars}
    if not fields:
        raise ValueError("the Dataset has no data variables")
    # If it suits none, the first variable's error says why.
    chosen = [name for name, field in fields.items() if applies(field)] or list(fields)
    fields |= {name: function(fields[name]) for name in chosen}
    return combine(list(fields.values())).assign_attrs(dataset.attrs)


def combine(fields: list[xr.DataArray]) -> xr.Dataset:
    """One Dataset of named fields, whose lazy coordinates are not compared."""
    merged = xr.merge(fields, compat="override", join="outer", combine_attrs="override")
    merged.attrs = {}
    return merged


def is_series(field: xr.DataArray) -> bool:
    return find_time(field) is not None and field.dtype.kind in "fiub"


def without_packing(field: xr.DataArray) -> xr.DataArray:
    """Without the file's packing, which would corrupt other values when they are saved."""
    field = field.copy(deep=False)
    field.encoding = {key: field.encoding[key] for key in _LABEL_ENCODING if key in field.encoding}
    return field


def attrs_for_new_values(field: xr.DataArray) -> dict[Any, Any]:
    """Without the ranges, by which netCDF readers would mask anomalies and sums."""
    return {key: value for key, value in field.attrs.items() if key not in _RANGE_ATTRS}
