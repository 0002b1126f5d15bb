"""New figures, and the text on them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..result.result import Result

MOST_MODES = 10  # in a figure, unless more are asked for

Modes = int | Sequence[int] | None


def new_figure(width: float, height: float, figure: Figure | None = None, **options: Any) -> Figure:
    """A pyplot figure of this size in inches, or the given one resized."""
    if figure is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=(width, height), **options)
    figure.set_size_inches(width, height)
    return figure


def new_axes(width: float, height: float) -> Axes:
    return new_figure(width, height, layout="constrained").add_subplot()


def shown_once(figure: Any) -> Figure:
    """Jupyter shows a cell's value and then every open figure, so close it on being shown."""
    figure._repr_mimebundle_ = partial(_close_if_inline, figure)
    return figure


def _close_if_inline(figure: Figure, **_: Any) -> None:
    from matplotlib import pyplot

    if "inline" in matplotlib.get_backend():
        pyplot.close(figure)


def literal(text: object) -> str:
    """Text that Matplotlib will not take for mathematics."""
    return str(text).replace("$", r"\$")


def with_units(name: object, attrs: Mapping[Any, Any]) -> str:
    units = str(attrs.get("units", "")).strip()
    return f"{name} ({units})" if units not in ("", "1") else str(name)


def set_title(ax: Axes, title: str) -> None:
    # With y given, Matplotlib does not measure every tick label to place the title.
    ax.set_title(literal(title), loc="left", y=1, pad=4, fontsize="medium")


def require_result(result: object) -> None:
    if not isinstance(result, Result):
        raise TypeError(f"expected a Result; got {type(result).__name__}")


def choose_modes(modes: Modes, count: int) -> list[int]:
    """The modes' numbers: the first few, the first ``modes``, or those listed."""
    if modes is None:
        return list(range(1, min(count, MOST_MODES) + 1))
    numbers = np.asarray(modes)
    if numbers.dtype.kind not in "iu" or numbers.min() < 1 or numbers.max() > count:
        raise ValueError(f"modes must be from 1 to {count}; got {modes!r}")
    return numbers.ravel().tolist() if numbers.ndim else list(range(1, int(numbers) + 1))
