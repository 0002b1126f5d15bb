"""Compiled passes over a block. Residuals exist only in a tile that stays in the cache.

The two sweeps share their first arguments, whose floats are all of one type but for `values`:

values (n, d), groups (n,)       the block, and each sample's row of `base` and `offset`
base, offset (groups, d)         the centre: a fixed part in the field's units, and a fitted part
far (d,)                         a value farther from the centre is skipped like a gap
scores (n, k), loadings (k, d)
levels (n,)                      each sample's quantile level
inverse_unit, corner             1 / the working unit, and the loss's corner c in that unit
restraint                        the stiffness that opposes an `_overshoot`

A residual's pull is 2c times the paper's psi, which inside the corner and at level 0.5 is the
residual itself. Its stiffness is its pull over its size, as in reweighted least squares.
"""

import numpy as np

from ..compiled import kernel

# Sums may be reordered, so that they vectorise. NaN keeps its meaning: it marks gaps.
FAST = {"reassoc", "contract", "nsz"}
TILE_ROWS, TILE_CELLS = 16, 2048
USUAL_SHARE = 0.1  # of `far`, so twice the third largest deviation

Array = np.ndarray


@kernel()
def _columns(array: Array, start: int, stop: int) -> Array:
    part = np.empty((array.shape[0], stop - start), array.dtype)
    for k in range(part.shape[0]):
        source, target = array[k, start:stop], part[k]
        for i in range(target.size):
            target[i] = source[i]
    return part


@kernel()
def _departure(value: float, base: float, inverse_unit: float, offset: float) -> float:
    """Compiled apart, so that the large base is always taken off first."""
    return (value - base) * inverse_unit - offset


@kernel(fastmath=FAST)
def _overshoot(fit: float, observed: float, usual: float) -> float:
    """How far the fit goes beyond both the observed value and the cell's usual range.

    A loss that is linear in the tails lets a weak mode fit one sample and one cell, at the price
    of a single absurd value where they cross. At a gap it would pay nothing.
    """
    reach = max(abs(observed), usual)
    return fit - min(max(fit, -reach), reach)


@kernel(fastmath=FAST)
def sum_over_samples(
    values: Array,
    groups: Array,
    base: Array,
    offset: Array,
    far: Array,
    scores: Array,
    loadings: Array,
    levels: Array,
    inverse_unit: float,
    corner: float,
    restraint: float,
    votes: Array,
    leverage: Array,
    loading_pull: Array,
    loading_stiffness: Array,
    centre_pull: Array,
    centre_stiffness: Array,
) -> None:
    """Add up each cell's pulls and stiffnesses. Samples whose vote is 0 do not count."""
    real = loadings.dtype.type
    zero, two, usual = real(0), real(2), real(USUAL_SHARE)
    n_samples, width = values.shape
    for start in range(0, width, TILE_CELLS):
        stop = min(start + TILE_CELLS, width)
        modes = _columns(loadings, start, stop)
        product = np.empty(modes.shape, modes.dtype)
        buffer = np.empty((TILE_ROWS, stop - start), modes.dtype)
        limit, stiffness = far[start:stop], loading_stiffness[start:stop]
        for first in range(0, n_samples, TILE_ROWS):
            some = scores[first : first + TILE_ROWS]
            tile = np.dot(some, modes, buffer[: len(some)])
            for j in range(first, first + len(some)):
                g, row, value = groups[j], tile[j - first], values[j, start:stop]
                fixed, fitted = base[g, start:stop], offset[g, start:stop]
                above, below = two * levels[j] * votes[j], (two - two * levels[j]) * votes[j]
                lever, firm = leverage[j], restraint * votes[j]
                pulls, stiffs = centre_pull[g, start:stop], centre_stiffness[g, start:stop]
                for i in range(row.size):
                    departure = _departure(value[i], fixed[i], inverse_unit, fitted[i])
                    r, counts = departure - row[i], abs(departure) < limit[i]
                    weight = (above if r > zero else below) * corner / max(abs(r), corner)
                    beyond = _overshoot(row[i], departure if counts else zero, usual * limit[i])
                    pull = (weight * r if counts else zero) - firm * beyond
                    weight = (weight if counts else zero) + (firm if beyond else zero)
                    row[i] = pull
                    pulls[i] += pull if counts else zero  # no centre eases an overshoot at a gap
                    stiffs[i] += weight
                    stiffness[i] += lever * weight
            np.dot(some.T, tile, product)
            for k in range(len(product)):
                part, total = product[k], loading_pull[k, start:stop]
                for i in range(part.size):
                    total[i] += part[i]


@kernel(fastmath=FAST)
def sum_over_cells(
    values: Array,
    groups: Array,
    base: Array,
    offset: Array,
    far: Array,
    scores: Array,
    loadings: Array,
    levels: Array,
    inverse_unit: float,
    corner: float,
    restraint: float,
    area: Array,
    leverage: Array,
    score_pull: Array,
    totals: Array,
) -> None:
    """Add up each sample's pull, and its totals: stiffness, leverage present, and check loss."""
    real = loadings.dtype.type
    zero, two, usual = real(0), real(2), real(USUAL_SHARE)
    n_samples, width = values.shape
    product = np.empty((TILE_ROWS, len(loadings)), loadings.dtype)
    for start in range(0, width, TILE_CELLS):
        stop = min(start + TILE_CELLS, width)
        modes = _columns(loadings, start, stop)
        buffer = np.empty((TILE_ROWS, stop - start), modes.dtype)
        limit, share, lever = far[start:stop], area[start:stop], leverage[start:stop]
        for first in range(0, n_samples, TILE_ROWS):
            some = scores[first : first + TILE_ROWS]
            tile = np.dot(some, modes, buffer[: len(some)])
            for j in range(first, first + len(some)):
                g, row, value = groups[j], tile[j - first], values[j, start:stop]
                fixed, fitted = base[g, start:stop], offset[g, start:stop]
                above, below = two * levels[j], two - two * levels[j]
                stiffness = present = loss = zero
                for i in range(row.size):
                    departure = _departure(value[i], fixed[i], inverse_unit, fitted[i])
                    r, counts = departure - row[i], abs(departure) < limit[i]
                    r = r if counts else zero
                    slope = share[i] * (above if r > zero else below)
                    weight = slope * corner / max(abs(r), corner)
                    reach = lever[i] if counts else zero
                    beyond = _overshoot(row[i], departure if counts else zero, usual * limit[i])
                    row[i] = weight * r - restraint * share[i] * beyond
                    stiffness += reach * weight
                    present += reach * share[i]
                    loss += slope * abs(r)
                totals[j, 0] += stiffness
                totals[j, 1] += present
                totals[j, 2] += 0.5 * loss
            np.dot(tile, modes.T, product[: len(some)])
            for j in range(len(some)):
                for k in range(len(modes)):
                    score_pull[first + j, k] += product[j, k]


@kernel()
def bin_samples(values: Array, area: Array, middle: Array, per_bin: Array, counts: Array) -> None:
    """Add each sample's histogram over cells to `counts`, on a grid about its own `middle`.

    A value's area is shared between its two bins, so rounding cannot move the counts in jumps.
    """
    last = counts.shape[1] - 1
    for j in range(values.shape[0]):
        row, centre, factor = counts[j], middle[j], per_bin[j]
        for i in range(values.shape[1]):
            place = (values[j, i] - centre) * factor + 0.5 * last
            if place == place:
                place = min(max(place, 0.0), last - 1e-9)
                left = np.uint32(place)
                part = area[i] * (place - left)
                row[left] += area[i] - part
                row[left + np.uint32(1)] += part


@kernel(fastmath=FAST)
def sample_moments(values: Array, area: Array, low: Array, high: Array, sums: Array) -> None:
    """Each sample's area, and its sums of values and of squares clipped to the cells' limits."""
    for j in range(values.shape[0]):
        total = first = second = 0.0
        for i in range(values.shape[1]):
            value = values[j, i]
            share = area[i] if value == value else 0.0
            clipped = min(max(value, low[i]), high[i]) if value == value else 0.0
            total += share
            first += share * clipped
            second += share * clipped * clipped
        sums[j, 0], sums[j, 1], sums[j, 2] = total, first, second


@kernel(fastmath=FAST)
def residual_sums(
    residuals: Array,
    area: Array,
    far: Array,
    bound: Array,
    votes: Array,
    by_cell: Array,
    by_sample: Array,
) -> None:
    """Sums of residuals, in double precision, where the square of a fill value has room.

    ``by_cell`` gains the count and the squares, and over the voters the count, sum and squares
    of the residuals within ``far``, clipped at ``bound``. ``by_sample`` gets the squares by area,
    and the area.
    """
    present, squares, count, first, second = (
        by_cell[0],
        by_cell[1],
        by_cell[2],
        by_cell[3],
        by_cell[4],
    )
    for j in range(residuals.shape[0]):
        row, vote = residuals[j], votes[j]
        total = covered = 0.0
        for i in range(row.size):
            here = 1.0 if row[i] == row[i] else 0.0
            r = min(max(np.float64(row[i]), -1e100), 1e100) if row[i] == row[i] else 0.0
            total += area[i] * r * r
            covered += area[i] * here
            present[i] += here
            squares[i] += r * r
        for i in range(row.size):
            clipped = min(max(np.float64(row[i]), -bound[i]), bound[i])
            counts = abs(row[i]) < far[i]
            clipped = clipped if counts else 0.0
            count[i] += vote if counts else 0.0
            first[i] += vote * clipped
            second[i] += vote * clipped * clipped
        by_sample[0, j], by_sample[1, j] = total, covered
