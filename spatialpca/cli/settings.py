"""The settings of one analysis. Each is both a flag of ``run`` and a key of a job file."""

import math
import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import click

METHODS = ("pca", "kendall", "quantile")
ROTATION_POWERS = {"varimax": 1, "promax": 4}


class Setting(NamedTuple):
    """``kind`` converts one value from text. With ``methods``, it is an argument of theirs."""

    kind: Any
    metavar: str | None
    help: str
    form: Literal["one", "pair", "many", "flag"] = "one"
    methods: tuple[str, ...] = ()


def _choice(*words: str) -> click.Choice:
    return click.Choice(words, case_sensitive=False)


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise click.BadParameter(f"{text!r} is not a number.")
    return number


def _count(text: str) -> int:
    if (number := _number(text)) < 1 or number % 1:
        raise click.BadParameter(f"{text!r} is not a whole number of at least 1.")
    return int(number)


def _number_or(word: str) -> Callable[[str], float | str]:
    return lambda text: word if text.lower() == word else _number(text)


def _words(text: str) -> list[str]:
    return re.split(r"[\s,]+", text.strip())


def _counts(text: str) -> int | list[int]:
    counts = [_count(word) for word in _words(text)]
    return counts[0] if len(counts) == 1 else counts


def _quantiles(text: str) -> int | list[float]:
    return int(text) if text.isdecimal() else [_number(word) for word in _words(text)]


def _label(text: str) -> tuple[str, str]:
    dim, equals, label = text.partition("=")
    if not equals:
        raise click.BadParameter(f"{text!r} is not of the form level=500.")
    return dim.strip(), label.strip()


_CYCLES = ("auto", "none", "season", "month", "pentad", "day", "hour")
_KINDS = ("regression", "correlation", "explained_variance", "eofs")
_PCA, _KENDALL, _QUANTILE = ((method,) for method in METHODS)

# fmt: off
SETTINGS = {
    "variable": Setting(str, "NAME", "The variable; repeat it to analyse several as one.", "many"),
    "select": Setting(_label, "DIM=LABEL", "Keep one level or member; may be repeated.", "many"),
    "region": Setting(str, "NAME", "A region of the catalog."),
    "lat": Setting(_number, "SOUTH NORTH", "Inclusive bounds, in degrees.", "pair"),
    "lon": Setting(_number, "WEST EAST", "Inclusive bounds, eastwards from the first.", "pair"),
    "time": Setting(str, "START END", "Inclusive years or dates.", "pair"),
    "months": Setting(str, "MONTHS", "Reduce this season to a map a year: DJF, 8 or 12,1,2."),
    "how": Setting(_choice("mean", "sum", "max", "min"), None, "The season's statistic [mean]."),
    "anomalies": Setting(bool, None, "Remove the annual cycle.", "flag"),
    "detrend": Setting(bool, None, "Remove the annual cycle and a linear trend.", "flag"),
    "base_period": Setting(str, "START END", "Remove the annual cycle of these years.", "pair"),
    "method": Setting(_choice(*METHODS), None, "The method [pca]."),
    "modes": Setting(_count, "N", "How many modes [4]."),
    "dim": Setting(str, "NAME", "A sample dimension; may be repeated [time].", "many", METHODS),
    "area": Setting(_choice("auto", "none"), None, "Cell areas as weights [auto].", "one", METHODS),
    "standardize": Setting(bool, None, "Give each cell unit variance.", "flag", _PCA),
    "n_nonzero": Setting(_counts, "K[,K...]", "Cells in a sparse mode.", "one", _PCA + _KENDALL),
    "prewhiten": Setting(bool, None, "Remove AR(1) persistence first.", "flag", _KENDALL),
    "solver": Setting(_choice("exact", "sampled"), None, "The solver [exact].", "one", _KENDALL),
    "quantiles": Setting(_quantiles, "N|Q[,Q...]", "A count, or levels [19].", "one", _QUANTILE),
    "smoothing": Setting(_number_or("auto"), "X|auto", "Of the loss [0.5].", "one", _QUANTILE),
    "penalty": Setting(_number_or("cv"), "X|cv", "For sparse modes [0].", "one", _QUANTILE),
    "trim": Setting(_number, "X", "Share of samples to leave out at most [0].", "one", _QUANTILE),
    "cycle": Setting(
        _choice(*_CYCLES), "NAME", f"Compare like with like: {', '.join(_CYCLES)} [auto].",
        "one", _KENDALL + _QUANTILE,
    ),
    "rotate": Setting(_choice(*ROTATION_POWERS), None, "Rotate the modes."),
    "bootstrap": Setting(_count, "N", "Stipple by N resamples, and write bootstrap.nc."),
    "maps": Setting(_choice(*_KINDS), "KIND", f"What to draw: {', '.join(_KINDS)} [regression]."),
    "format": Setting(_choice("png", "pdf"), None, "With pdf, also write eofs.pdf [png]."),
}
# fmt: on


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


_FORMS: dict[str, dict[str, Any]] = {
    "one": {},
    "pair": {"nargs": 2},
    "many": {"multiple": True},
    "flag": {"is_flag": True, "default": None, "type": None},
}


def setting_option(name: str, **changes: Any) -> Any:
    """A setting's flag. If it is not given, it has no value."""
    setting = SETTINGS[name]
    is_limited = setting.methods and setting.methods != METHODS
    scope = f"({', '.join(setting.methods)}) " if is_limited else ""
    usual = {"type": setting.kind, "metavar": setting.metavar, "help": scope + setting.help}
    return click.option(flag_of(name), **usual | _FORMS[setting.form] | changes)


def setting_options(command: Callable[..., None]) -> Callable[..., None]:
    for name in reversed(SETTINGS):
        command = setting_option(name)(command)
    return command


def convert(name: str, value: Any) -> Any:
    """A job file's value, as the flag would give it."""
    setting = SETTINGS[name]
    if name == "select" and isinstance(value, dict):
        value = [f"{dim}={label}" for dim, label in value.items()]
    items = value if isinstance(value, list) else [value]
    if not items or any(item is None or isinstance(item, list | dict) for item in items):
        raise ValueError("expected a value or a list of values.")
    if setting.form == "pair" and len(items) != 2:
        raise ValueError(f"expected [{', '.join(str(setting.metavar).split())}]; got {value!r}.")
    kind, texts = click.types.convert_type(setting.kind), [str(item).strip() for item in items]
    if setting.form in ("pair", "many"):
        return tuple(kind(text) for text in texts)
    return kind(",".join(texts))
