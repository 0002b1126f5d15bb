"""Arrays in scratch and checkpoint files: plain NumPy records, never pickles."""

import errno
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from dask.utils import format_bytes

Arrays = np.ndarray | tuple[np.ndarray, ...]
ADVICE = "free some space or name another folder with set_options(scratch=...) or --scratch"


def require_space(folder: Path, nbytes: int) -> None:
    free = shutil.disk_usage(folder).free
    if nbytes > free:
        raise OSError(
            errno.ENOSPC,
            f"this work needs {format_bytes(nbytes)} of disk in {folder.parent}, "
            f"which has {format_bytes(free)} free; {ADVICE}",
        )


@contextmanager
def _writing(path: Path) -> Iterator[BinaryIO]:
    """Write aside and rename, so that a file which exists is whole."""
    aside = path.with_name(f"{path.name}.{uuid.uuid4().hex}.part")
    try:
        with aside.open("wb") as file:
            yield file
        aside.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            message = f"the disk that holds {path.parent.parent} is full; {ADVICE}"
            raise OSError(error.errno, message) from None
        raise


def write_arrays(value: Arrays, path: Path) -> None:
    arrays = value if isinstance(value, tuple) else (value,)
    with _writing(path) as file:
        file.write(bytes([len(arrays) if isinstance(value, tuple) else 0]))
        for array in arrays:
            array = np.asarray(array, order="C")
            header = np.lib.format.header_data_from_array_1_0(array)
            np.lib.format.write_array_header_1_0(file, header)
            file.write(array.data)  # np.save would lose the errno of a full disk


def read_arrays(path: Path) -> Arrays:
    with path.open("rb") as file:
        count = file.read(1)[0]
        return tuple(np.load(file) for _ in range(count)) if count else np.load(file)


def write_pieces(chunk: np.ndarray, edges: Iterable[tuple[int, int]], path: Path) -> None:
    """Write ranges of columns one after another, so that each is one contiguous read."""
    with _writing(path) as file:
        for start, stop in edges:
            file.write(np.ascontiguousarray(chunk[:, start:stop]).data)


def read_pieces(
    prefix: str, heights: np.ndarray, start: int, stop: int, dtype: np.dtype
) -> np.ndarray:
    """Stack one range of columns from the files ``prefix0``, ``prefix1``, ..."""
    block = np.empty((heights.sum(), stop - start), dtype)
    row = 0
    for index, height in enumerate(heights.tolist()):
        with open(f"{prefix}{index}", "rb", buffering=0) as file:  # noqa: PTH123 (a hot loop)
            file.seek(height * start * dtype.itemsize)
            piece = block[row : row + height]
            if file.readinto(piece.data) != piece.nbytes:
                raise OSError(f"the scratch file {file.name} was cut short by another program")
        row += height
    return block
