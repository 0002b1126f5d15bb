"""Datasets and regions by name, from a YAML file."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import xarray as xr

from .archive import PLACEHOLDER, files_for_period
from .download import fetch
from .opening import is_remote_file, open_field
from .periods import as_period, period_limits, select_time
from .sphere import check_bounds
from .yaml_file import check_keys, check_type, read_yaml, suggestion

_DATASET_KEYS: dict[str, tuple[type, ...]] = {
    "source": (str, list),
    "variable": (str, list),
    "description": (str,),
    "units": (str, int),
    "citation": (str,),
    "terms": (str,),
    "start": (str, int),
    "valid_min": (float,),
}
_REGION_KEYS = ("lat", "lon", "description")


class Catalog:
    """The entries of a catalog file; see ``open_catalog``. ``name in catalog`` asks for a dataset.

    Attributes
    ----------
    path : the file.
    datasets, regions : each name with its keys and values, as plain data.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        content = check_keys(read_yaml(self.path), ("datasets", "regions"), str(self.path))
        self.datasets = {
            name: _check_dataset(entry, f"{self.path}, dataset {name!r}")
            for name, entry in self._section(content, "datasets").items()
        }
        self.regions = {
            name: _check_region(entry, f"{self.path}, region {name!r}")
            for name, entry in self._section(content, "regions").items()
        }

    def __contains__(self, name: object) -> bool:
        return name in self.datasets

    def __repr__(self) -> str:
        datasets, regions = (", ".join(names) or "none" for names in (self.datasets, self.regions))
        return f"Catalog of {self.path}\n  datasets: {datasets}\n  regions: {regions}"

    def open(
        self,
        name: str,
        variable: str | list[str] | None = None,
        *,
        time: tuple[Any, Any] | None = None,
        refresh: bool = False,
    ) -> Any:
        """Open a dataset lazily, as ``open_field`` does.

        Parameters
        ----------
        variable
            Another variable than the entry's; a list gives a Dataset.
        time
            The first and last year or date. Only the files that these need are downloaded.
        refresh
            Download again what is in the cache, as for a record that has grown.
        """
        if name not in self.datasets:
            hint = suggestion(name, self.datasets)
            raise ValueError(f"{self.path} has no dataset {name!r}; {hint}")
        entry = self.datasets[name]
        start, end = (None, None) if time is None else as_period(time, "time")
        period_limits(start, end, "time")  # a mistake should not wait for a download
        paths = [
            path
            for source in _as_list(entry["source"])
            for path in self._locate(source, entry.get("start"), start, end, refresh)
        ]
        field: Any = open_field(paths, variable or entry.get("variable"))
        field = select_time(field, start, end)
        is_own = variable in (None, entry.get("variable"))
        if isinstance(field, xr.Dataset):
            return field.assign({n: _annotate(v, entry, is_own) for n, v in field.items()})
        return _annotate(field, entry, is_own)

    def region(self, name: str) -> dict[str, Any]:
        """A region's entry. Names that this catalog lacks are looked up in the packaged one."""
        regions = self.regions if name in self.regions else self.all_regions()
        if name not in regions:
            raise ValueError(f"{self.path} has no region {name!r}; {suggestion(name, regions)}")
        return regions[name]

    def all_regions(self) -> dict[str, dict[str, Any]]:
        """The packaged regions, and this catalog's own, which take precedence."""
        return Catalog(_packaged_path()).regions | self.regions

    def _section(self, content: dict[str, Any], key: str) -> dict[str, Any]:
        return check_type(content.get(key) or {}, dict, key, str(self.path))

    def _locate(self, source: str, opened: Any, start: Any, end: Any, refresh: bool) -> list[str]:
        if "://" not in source:
            path = Path(PLACEHOLDER.sub("*", source)).expanduser()
            literal = self.path.parent / path
            pattern = Path(glob.escape(str(self.path.parent))) / path
            return [str(pattern if glob.has_magic(str(path)) and not literal.exists() else literal)]
        if PLACEHOLDER.search(source):
            return files_for_period(source, opened, start, end, refresh)
        return fetch([source], refresh=refresh) if is_remote_file(source) else [source]


def open_catalog(path: str | os.PathLike[str] | None = None) -> Catalog:
    """A catalog file: by default the one that SPATIALPCA_CATALOG names, else the packaged one."""
    return Catalog(path or os.environ.get("SPATIALPCA_CATALOG") or _packaged_path())


def _packaged_path() -> Path:
    """Inside the package when installed from a wheel; beside it in a checkout."""
    inside, beside = (folder / "data_catalog.yaml" for folder in Path(__file__).parents[1:3])
    return inside if inside.exists() else beside


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _annotate(field: xr.DataArray, entry: dict[str, Any], is_own: bool) -> xr.DataArray:
    """Add what the entry knows. Its units and limit are those of its own variable."""
    if is_own and "valid_min" in entry:
        field = field.where(field >= entry["valid_min"]).assign_attrs(field.attrs)
    keys = ("citation", "terms", "units") if is_own else ("citation", "terms")
    return field.assign_attrs({key: str(entry[key]) for key in keys if key in entry} | field.attrs)


def _check_dataset(entry: Any, where: str) -> dict[str, Any]:
    check_keys(entry, _DATASET_KEYS, where, required=["source"])
    entry = {key: value for key, value in entry.items() if value is not None}
    if isinstance(entry.get("valid_min"), str):
        with suppress(ValueError):
            entry["valid_min"] = float(entry["valid_min"])
    for key, value in entry.items():
        check_type(value, _DATASET_KEYS[key], key, where)
        for item in value if isinstance(value, list) else ():
            check_type(item, str, f"each {key}", where)
    period_limits(entry.get("start"), None, f"{where}: start")
    for source in _as_list(entry["source"]) or [""]:
        if not source.strip():
            raise ValueError(f"{where}: source is empty")
        for word in re.findall(r"\{(\w*)\}", PLACEHOLDER.sub("", source)):
            hint = suggestion(word, ("year", "month", "day"))
            raise ValueError(f"{where}: unknown placeholder {word!r} in source; {hint}")
        if "://" in source and PLACEHOLDER.search(source) and "start" not in entry:
            raise ValueError(f"{where}: a source with dates in its address needs the key 'start'")
    return entry


def _check_region(entry: Any, where: str) -> dict[str, Any]:
    check_keys(entry, _REGION_KEYS, where)
    entry = {key: value for key, value in entry.items() if value is not None}
    if not entry.keys() & {"lat", "lon"}:
        raise ValueError(f"{where}: give lat, lon or both")
    check_type(entry.get("description", ""), str, "description", where)
    try:
        return entry | {
            key: check_bounds(entry[key], key) for key in ("lat", "lon") if key in entry
        }
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
