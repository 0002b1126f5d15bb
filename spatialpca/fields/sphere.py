"""Positions on the sphere, where longitudes wrap."""

from typing import Any

import numpy as np

Bounds = tuple[float, float]

# Degrees. Float32 holds a longitude near 360 to 3e-5.
TOLERANCE = 1e-4


def check_bounds(bounds: Any, name: str) -> Bounds | None:
    """The two bounds of "lat" or "lon" as numbers."""
    if bounds is None:
        return None
    limit = 90 if name == "lat" else 720
    pair = (bounds.start, bounds.stop) if isinstance(bounds, slice) else bounds
    try:
        first, second = (float(bound) for bound in ([] if isinstance(pair, str) else pair))
    except (TypeError, ValueError):
        example = "as in [-10, 40], with south and west negative"
        raise ValueError(f"{name} must be two numbers, {example}; got {bounds!r}") from None
    if not (abs(first) <= limit and abs(second) <= limit):
        raise ValueError(f"{name} must be from -{limit} to {limit}; got {first:g} and {second:g}")
    return first, second


def wrap(degrees: np.ndarray) -> np.ndarray:
    """The same angles, from -180 to 180."""
    return (degrees + 180.0) % 360 - 180


def unit_vectors(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Cartesian positions, along a new last axis."""
    lat, lon = np.deg2rad(lat, dtype=float), np.deg2rad(lon, dtype=float)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def repeated_longitudes(lon: np.ndarray) -> np.ndarray:
    """True for each longitude that is an earlier one, a whole turn further."""
    lon = lon.astype(float)
    repeated = np.zeros(lon.size, dtype=bool)
    for east in np.flatnonzero(lon >= lon.min() + 360 - TOLERANCE):
        for west in np.flatnonzero(np.abs(lon[east] - 360 - lon) <= TOLERANCE):
            repeated[max(east, west)] = True
    return repeated


def unroll(lon: np.ndarray) -> np.ndarray:
    """Longitudes as one continuous stretch, which starts after their widest gap."""
    ring = np.sort(lon.astype(float) % 360)
    start = ring[np.diff(ring, prepend=ring[-1] - 360).argmax()]
    return start + (lon.astype(float) - start + TOLERANCE) % 360 - TOLERANCE
