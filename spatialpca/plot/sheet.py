"""A figure's rows and columns, laid out in inches.

The sizes of maps follow from their regions, so nothing is left for a layout engine to find; one
would draw every figure twice.
"""

import textwrap
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .page import literal, new_figure
from .painter import Painter

MAP_HEIGHT, MAP_WIDTH = 1.9, 4.6  # the most
ROW_HEIGHT, COLUMN_WIDTH = 1.1, 2.3  # the least
SERIES_WIDTH = 4.2
BAR_HEIGHT, BAR_WIDTH = 0.11, 3.4


class Sheet:
    """A column of maps for each painter, then perhaps one of series; colour bars lie below."""

    def __init__(
        self,
        painters: Sequence[Painter],
        rows: int,
        *,
        title: str = "",
        with_series: bool = False,
        zoom: float = 1,
        figure: Figure | None = None,
    ) -> None:
        text = matplotlib.rcParams["font.size"] / 10
        is_plain = any(painter.view is None for painter in painters)
        gap, row_gap = (0.75 if is_plain else 0.62) * text, (0.72 if is_plain else 0.52) * text
        aspects = np.array([painter.aspect for painter in painters])
        self.height = zoom * np.clip(MAP_WIDTH / aspects.min(), ROW_HEIGHT, MAP_HEIGHT)
        widths = (self.height * aspects).clip(COLUMN_WIDTH * text, zoom * MAP_WIDTH)
        self.widths = np.append(widths, [SERIES_WIDTH] * with_series)
        self.lefts = np.cumsum(self.widths + gap) - self.widths
        self.bar_bottom = 0.62 * text
        self.bottoms = self.bar_bottom + row_gap + (self.height + row_gap) * np.arange(rows)[::-1]
        width = self.lefts[-1] + self.widths[-1] + 0.3
        lines = textwrap.wrap(title, int(9.5 * width / text), max_lines=3)
        top = self.bottoms[0] + self.height + (0.35 + 0.24 * len(lines)) * text
        self.size = np.array([width, top])
        self.figure = new_figure(width, top, figure)
        self.figure.set_layout_engine("none")
        if lines:
            self.figure.suptitle(literal("\n".join(lines)), y=1 - 0.1 / top)
        self.axes = np.empty((rows, len(self.widths)), object)
        for row, column in np.ndindex(self.axes.shape):
            place = (self.lefts[column], self.bottoms[row], self.widths[column], self.height)
            if column < len(painters):
                self.axes[row, column] = painters[column].add_axes(self.figure, self._share(*place))
            else:
                self.axes[row, column] = self.figure.add_axes(self._share(*place))

    def bar_axes(self, columns: Sequence[int]) -> tuple[Axes, float]:
        """Axes centred below some columns, and their width."""
        left, right = self.lefts[columns[0]], self.lefts[columns[-1]] + self.widths[columns[-1]]
        width = min(right - left, BAR_WIDTH)
        place = self._share((left + right - width) / 2, self.bar_bottom, width, BAR_HEIGHT)
        return self.figure.add_axes(place), width

    def pin_empty_labels(self) -> None:
        """Matplotlib measures every tick to place an axis label, even one that is empty."""
        for ax in self.axes.flat:
            for axis in (ax.xaxis, ax.yaxis):
                if not axis.get_label_text():
                    axis.set_label_coords(*((0.5, -0.25) if axis is ax.xaxis else (-0.15, 0.5)))

    def _share(self, *inches: float) -> tuple[float, float, float, float]:
        left, bottom, width, height = np.divide(inches, np.tile(self.size, 2))
        return left, bottom, width, height
