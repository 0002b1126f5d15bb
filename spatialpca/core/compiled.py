"""The one way in which kernels are compiled. Import kernel modules only where they are used."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a serial kernel that releases the GIL; Dask supplies the threads."""

    def compile_function(function: Callable[..., Any]) -> Any:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            return numba.njit(cache=True, **settings)(function)
        except RuntimeError:  # no cache folder is writable
            return numba.njit(**settings)(function)

    return compile_function
