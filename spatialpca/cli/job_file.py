"""A job file: sources x regions x seasons x methods, checked whole before any work."""

import glob
import hashlib
import itertools
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import click

from ..fields.catalog import Catalog, open_catalog
from ..fields.yaml_file import check_choice, check_keys, check_type, read_yaml
from .job import Job, check_settings
from .settings import METHODS, SETTINGS, convert

# Each list of the file, and the key that an entry without keys gives.
AXES = {"sources": "source", "regions": "region", "seasons": "months", "methods": "method"}
EVERYTHING = "all"  # the region or season that leaves nothing out
# The settings that it therefore cancels, if a job would inherit them.
CANCELLED = {"region": ("region", "lat", "lon"), "months": ("months", "how")}
MOST_JOBS = 10_000
LONGEST_NAME = 50  # bytes of each of the four parts of a folder's name


class Entry(NamedTuple):
    name: str
    settings: dict[str, Any]


class Planned(NamedTuple):
    """A job, its name along each axis that the file has, and its folder within the output."""

    job: Job
    names: dict[str, str]
    folder: str


def read_jobs(path: Path, catalog_path: str | None = None) -> tuple[list[Planned], Catalog]:
    where = str(path)
    content = _checked(read_yaml(path), (*AXES, "catalog", *SETTINGS), where)
    if catalog_path is None and "catalog" in content:
        own = check_type(content["catalog"], str, "catalog", where)
        catalog_path = str(path.parent / Path(own).expanduser())
    catalog = open_catalog(catalog_path)
    if "sources" not in content:
        raise ValueError(f"{where}: the key 'sources' is missing")
    shared = _converted({key: content[key] for key in content if key in SETTINGS}, where)
    axes = {axis: _entries(content[axis], axis, shared, where) for axis in AXES if axis in content}
    if (count := math.prod(map(len, axes.values()))) > MOST_JOBS:
        raise ValueError(f"{where}: {count:,} jobs are more than the {MOST_JOBS:,} of one batch")
    for entry in axes["sources"]:
        entry.settings["source"] = _located(entry.settings["source"], path.parent, catalog)
    catalog.regions |= {  # look each name up once
        name: _region(catalog, name, where)
        for settings in (shared, *(entry.settings for entry in itertools.chain(*axes.values())))
        if (name := settings.get("region"))
    }
    jobs = []
    for entries in itertools.product(*axes.values()):
        names = {axis[:-1]: entry.name for axis, entry in zip(axes, entries, strict=True)}
        given = shared | {key: value for entry in entries for key, value in entry.settings.items()}
        source = given.pop("source")
        try:
            settings = check_settings(given, catalog)
        except (ValueError, TypeError) as error:
            job = ", ".join(f"{axis} {name!r}" for axis, name in names.items())
            raise ValueError(f"{where}, {job}: {error}") from None
        names.setdefault("method", settings["method"])
        title = ", ".join(name for axis, name in names.items() if axis != "method")
        jobs.append((Job(source, settings, title), names))
    folders = _folders([list(names.values()) for _, names in jobs])
    return [Planned(*job, folder) for job, folder in zip(jobs, folders, strict=True)], catalog


def _region(catalog: Catalog, name: str, where: str) -> dict[str, Any]:
    try:
        return catalog.region(name)
    except ValueError as error:
        raise ValueError(f"{where}, region {name!r}: {error}") from None


def _checked(entry: Any, allowed: tuple[str, ...], where: str) -> dict[str, Any]:
    """The keys that have a value. They may be spelled as the flags are, with hyphens."""
    if isinstance(entry, dict):
        spelled = {str(key).replace("-", "_"): value for key, value in entry.items()}
        if len(spelled) < len(entry):
            raise ValueError(f"{where}: a key appears twice, with a hyphen and with an underscore")
        entry = spelled
    check_keys(entry, allowed, where)
    for key in ("area", "cycle"):  # null could mean Python's None, or the default
        if key in entry and entry[key] is None:
            raise ValueError(f"{where}: {key} has no value; write auto or none")
    return {key: value for key, value in entry.items() if value is not None}


def _converted(entry: dict[str, Any], where: str) -> dict[str, Any]:
    settings = {}
    for key, value in entry.items():
        if key == "source":
            items = value if isinstance(value, list) and value else [value]
            settings[key] = tuple(check_type(item, str, key, where) for item in items)
            continue
        if isinstance(kind := SETTINGS[key].kind, click.Choice):
            check_choice(
                value.strip().lower() if isinstance(value, str) else value, kind.choices, key, where
            )
        try:
            settings[key] = convert(key, value)
        except (ValueError, click.BadParameter) as error:
            raise ValueError(f"{where}: {key}: {error}") from None
    return settings


def _entries(section: Any, axis: str, shared: dict[str, Any], where: str) -> list[Entry]:
    """The entries of a mapping by name, of a list, or of a single value."""
    if isinstance(section, dict):
        entries = [_entry(name, value, axis, shared, where) for name, value in section.items()]
    else:
        items = section if isinstance(section, list) else [section]
        entries = [_entry(*_named(item, axis), axis, shared, where) for item in items]
    if not entries:
        raise ValueError(f"{where}: {axis} is empty")
    name, count = Counter(entry.name for entry in entries).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{where}: {axis} has {name!r} twice; give each its own name")
    return entries


def _named(item: Any, axis: str) -> tuple[str | None, Any]:
    """A list's item is a value, keys with an optional ``name``, or one name with its keys."""
    if not isinstance(item, dict):
        return None, item
    if len(item) == 1 and (name := next(iter(item))) not in ("name", "source", *SETTINGS):
        return name, item[name]
    keys = {key: value for key, value in item.items() if key != "name"}
    return (None if item.get("name") is None else str(item["name"])), keys


def _entry(name: str | None, value: Any, axis: str, shared: dict[str, Any], where: str) -> Entry:
    key = AXES[axis]
    where = f"{where}, {axis}" if name is None else f"{where}, {axis[:-1]} {name!r}"
    keys = value if isinstance(value, dict) else {key: value}
    keys = _checked(keys, (*SETTINGS, "source") if key == "source" else tuple(SETTINGS), where)
    is_box = key == "region" and bool(keys.keys() & {"lat", "lon"})
    if name is None and key not in keys:
        raise ValueError(f"{where}: an entry needs {key!r} or 'name'; got {value!r:.80}")
    is_variant = key == "method" and key in shared and keys and str(name).lower() not in METHODS
    if not is_box and not is_variant:
        keys.setdefault(key, name)
    if key in CANCELLED and keys.get(key) == EVERYTHING:
        del keys[key]
        return Entry(name or EVERYTHING, dict.fromkeys(CANCELLED[key]) | _converted(keys, where))
    settings = _converted(keys, where)
    if name is None:
        name = Path(settings[key][0]).stem if key == "source" else settings[key]
    return Entry(name, settings)


def _located(source: tuple[str, ...], folder: Path, catalog: Catalog) -> tuple[str, ...]:
    """Paths are relative to the job file, whose own folder is never a pattern."""
    if len(source) == 1 and source[0] in catalog:
        return source
    located = []
    for item in source:
        path = Path(item).expanduser()
        is_pattern = glob.has_magic(item) and not (folder / path).exists()
        base = glob.escape(str(folder.absolute())) if is_pattern else folder.absolute()
        located.append(item if "://" in item else str(base / path))
    return tuple(located)


def _folders(names: list[list[str]]) -> list[str]:
    """Plain names that differ, also on a disk that ignores case."""
    plain = ["_".join(map(_plain, parts)) for parts in names]
    counts = Counter(folder.casefold() for folder in plain)
    return [
        folder
        if counts[folder.casefold()] == 1
        else f"{folder}_{hashlib.sha256(repr(parts).encode()).hexdigest()[:10]}"
        for folder, parts in zip(plain, names, strict=True)
    ]


def _plain(name: str) -> str:
    words = re.sub(r"\W+", "-", name).strip("-")
    return words.encode()[:LONGEST_NAME].decode(errors="ignore") or "unnamed"
