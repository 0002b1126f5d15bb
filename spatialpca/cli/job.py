"""One analysis from source to files: all of ``run``, and each job of a batch."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

import spatialpca as sp

from ..analysis.common import check_count, check_n_nonzero
from ..analysis.heldout import FUNCTIONS
from ..fields.catalog import Catalog
from ..fields.months import parse_months
from ..fields.periods import period_limits
from ..fields.sphere import check_bounds
from ..fields.yaml_file import suggestion
from ..result.files import save_dataset, written_aside
from ..result.html import heading
from ..result.result import Result
from .settings import ROTATION_POWERS, SETTINGS
from .tables import pcs_csv

DEFAULTS = {"method": "pca", "modes": 4}
DOTS_PER_INCH = 130
OPTIONAL_FILES = ("eofs.pdf", "bootstrap.nc")

Field = xr.DataArray | xr.Dataset


@dataclass(frozen=True)
class Job:
    """A source and checked settings, in which a region's name has become its bounds.

    ``title`` goes before the method in the figure's heading.
    """

    source: tuple[str, ...]
    settings: dict[str, Any]
    title: str = ""

    @property
    def file_names(self) -> list[str]:
        intervals = ["bootstrap.nc"] * ("bootstrap" in self.settings)
        return ["eofs.nc", "pcs.csv", *intervals, *(f"eofs.{kind}" for kind in self.formats)]

    @property
    def formats(self) -> list[str]:
        return list(dict.fromkeys(["png", self.settings.get("format", "png")]))


class Analysis(NamedTuple):
    result: Result
    intervals: xr.Dataset | None


def check_settings(
    given: Mapping[str, Any], catalog: Catalog, spell: Callable[[str], str] = str
) -> dict[str, Any]:
    """Refuse all that can be refused without the data. ``spell`` names a setting in messages."""
    settings: dict[str, Any] = DEFAULTS | {
        name: value
        for name, value in given.items()
        if value is not False and value not in (None, ())
    }
    for name in settings:
        if (methods := SETTINGS[name].methods) and settings["method"] not in methods:
            owners = " and ".join(methods)
            raise ValueError(f"{spell(name)} belongs to {owners}, not to {settings['method']}")
    if "region" in settings:
        if settings.keys() & {"lat", "lon"}:
            raise ValueError(f"give {spell('region')}, or {spell('lat')} and {spell('lon')}")
        box = catalog.region(settings.pop("region"))
        settings |= {name: box[name] for name in ("lat", "lon") if name in box}
    for name in settings.keys() & {"lat", "lon"}:
        settings[name] = check_bounds(settings[name], name)
    if "months" in settings:
        settings["months"] = parse_months(settings["months"])
    elif "how" in settings:
        raise ValueError(f"{spell('how')} needs a season; give {spell('months')}")
    if settings.keys() & {"detrend", "base_period"}:
        if given.get("anomalies") is False:
            raise ValueError("detrend and base_period make anomalies, but anomalies is false")
        settings["anomalies"] = True
    _check_periods(settings, spell)
    _check_fit(settings, spell)
    return settings


def _check_periods(settings: dict[str, Any], spell: Callable[[str], str]) -> None:
    time, base = (
        period_limits(settings[name][0], settings[name][1], spell(name))
        if name in settings
        else None
        for name in ("time", "base_period")
    )
    if time and base and (base[0] < time[0] or base[1] > time[1]):
        raise ValueError(f"{spell('base_period')} must lie within {spell('time')}")


def _check_fit(settings: dict[str, Any], spell: Callable[[str], str]) -> None:
    check_n_nonzero(settings.get("n_nonzero"), settings["modes"])
    check_count(spell("bootstrap"), settings.get("bootstrap", 2), 2)
    if "rotate" in settings and (settings.get("n_nonzero") or settings.get("penalty")):
        raise ValueError(f"{spell('rotate')} would fill in the zeros of sparse modes")
    if settings["method"] == "quantile":
        from ..analysis.quantile import SMOOTHINGS, check_levels, check_number

        if "quantiles" in settings:
            check_levels(settings["quantiles"], None)
        ranges = {"smoothing": SMOOTHINGS, "penalty": (0, 1e6), "trim": (0, 0.5)}
        for name, limits in ranges.items():
            if isinstance(settings.get(name), float):
                check_number(spell(name), settings[name], *limits)


def open_source(job: Job, catalog: Catalog) -> Field:
    """The job's variables over its period, lazily."""
    names, time = job.settings.get("variable", ()), job.settings.get("time")
    variable: Any = list(names) if len(names) > 1 else next(iter(names), None)
    first = job.source[0]
    if len(job.source) == 1 and first in catalog:
        return catalog.open(first, variable, time=time)
    try:
        field = sp.open_field(list(job.source), variable)
    except FileNotFoundError as error:
        hint = suggestion(Path(first).name, catalog.datasets)
        if Path(first).suffix or not hint.endswith("?"):
            raise
        raise FileNotFoundError(f"{error}, nor a dataset of the catalog; {hint}") from None
    return field if time is None else sp.select_time(field, *time)


def select(job: Job, field: Field) -> Field:
    """The job's level and region."""
    settings = job.settings
    for dim, label in settings.get("select", ()):
        field = field.isel({dim: _position(field, dim, label)})
    if settings.keys() & {"lat", "lon"}:
        return sp.select_region(field, lat=settings.get("lat"), lon=settings.get("lon"))  # type: ignore[type-var]
    return field


def _position(field: Field, dim: str, label: str) -> int:
    if dim not in field.dims:
        raise ValueError(
            f"no dimension {dim!r} to select; {suggestion(dim, list(map(str, field.dims)))}"
        )
    labels = field[dim].values
    texts = [f"{value:.7g}" if labels.dtype.kind == "f" else str(value) for value in labels]
    for text in (label, label.rstrip("0").removesuffix(".") if "." in label else label):
        if text in texts:
            return texts.index(text)
    raise ValueError(f"{dim} has no {label!r}; it has {', '.join(texts[:40])}")


def analyse(job: Job, field: Any) -> Analysis:
    settings = job.settings
    if "months" in settings:
        field = sp.seasonal(field, settings["months"], settings.get("how", "mean"))
    if "anomalies" in settings:
        base_period = settings.get("base_period")
        field = sp.anomalies(field, detrend="detrend" in settings, base_period=base_period)
    options = {
        name: None if value == "none" else value
        for name, value in settings.items()
        if SETTINGS[name].methods
    }
    result = getattr(sp, FUNCTIONS[settings["method"]])(field, settings["modes"], **options)
    if "rotate" in settings:
        result = result.rotate(power=ROTATION_POWERS[settings["rotate"]])
    resamples = settings.get("bootstrap")
    return Analysis(result, sp.bootstrap(result, field, resamples) if resamples else None)


def summarise(result: Result) -> str:
    shares = ", ".join(f"{share:.1%}" for share in result.variance_fraction.values[:10])
    return f"variance {shares}{', ...' * (result.n_modes > 10)}"


def draw(job: Job, analysis: Analysis) -> dict[str, bytes]:
    """The figure's files, by name."""
    from matplotlib.figure import Figure

    result, kind = analysis.result, job.settings.get("maps")
    title = f"{heading(result)} ({job.title})" if job.title else None
    figure = result.plot(kind=kind, stipple=analysis.intervals, title=title, figure=Figure())
    return {f"eofs.{ending}": picture(figure, ending) for ending in job.formats}


def picture(figure: Any, kind: str) -> bytes:
    content = io.BytesIO()
    if kind == "png":  # the default compression takes twice as long, and saves little
        figure.savefig(content, format=kind, dpi=DOTS_PER_INCH, pil_kwargs={"compress_level": 3})
    else:
        figure.savefig(content, format=kind, dpi=2 * DOTS_PER_INCH)
    return content.getvalue()


def write_analysis(analysis: Analysis, folder: Path) -> None:
    analysis.result.save(folder / "eofs.nc")
    write_files({"pcs.csv": pcs_csv(analysis.result).encode()}, folder)
    if analysis.intervals is not None:
        save_dataset(analysis.intervals, folder / "bootstrap.nc")


def write_files(contents: Mapping[str, bytes], folder: Path) -> None:
    for name, content in contents.items():
        with written_aside(folder / name) as aside:
            aside.write_bytes(content)
