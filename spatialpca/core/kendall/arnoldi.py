"""Leading eigenpairs of an operator that is symmetric but for a sampling error."""

from collections.abc import Callable

import numpy as np

from ..eigen import Eigenpairs, orthonormal_rest
from ..work import Workspace

BASIS_BLOCKS = 4
MAX_PASSES = 50


def arnoldi_eigenpairs(
    work: Workspace,
    multiply: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    count: int,
    tolerance: float,
    state_name: str,
) -> Eigenpairs:
    """Restarted block Arnoldi iteration in float32.

    Sampled columns make the operator unsymmetric, and averaging it with its transpose would put
    spikes on the sampled cells. So its own leading invariant subspace is found, and only its
    projection on that is symmetrised. As many pairs come back as there are vectors in `start`.
    """
    size, width = start.shape
    basis, products = np.empty((2, BASIS_BLOCKS * width, size), np.float32)
    used = passes = 0
    if (state := work.load_state(state_name)) is not None:
        used, passes = len(state[0]), int(state[2])
        basis[:used], products[:used] = state[:2]
    directions = None if used else start.T
    with work.progress.converging("Finding modes", tolerance) as report:
        while True:
            if directions is not None:
                basis[used : used + width] = orthonormal_rest(directions, basis[:used])
                products[used : used + width] = multiply(basis[used : used + width].T).T
                used, passes = used + width, passes + 1
                work.save_state(state_name, (basis[:used], products[:used], np.array(passes)))
            projected = (basis[:used] @ products[:used].T).astype(np.float64)
            values, mixing = _leading_schur_vectors(projected, width)
            within = (mixing @ projected.T @ mixing.T @ mixing).astype(np.float32)
            directions = mixing.astype(np.float32) @ products[:used]
            directions -= within @ basis[:used]
            lengths = np.sqrt(np.einsum("ij,ij->i", directions[:count], directions[:count]))
            residual = float((lengths / np.abs(values[:count]).clip(1e-300)).max())
            report(residual)
            if residual <= tolerance or passes == MAX_PASSES:
                values, turn = np.linalg.eigh(mixing @ (projected + projected.T) @ mixing.T / 2)
                vectors = (turn.T[::-1] @ mixing).astype(np.float32) @ basis[:used]
                return Eigenpairs(values[::-1], vectors.T, residual, passes)
            if used == len(basis):
                basis[:width] = mixing.astype(np.float32) @ basis
                products[:width] = mixing.astype(np.float32) @ products
                used = width


def _leading_schur_vectors(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues with the largest real parts, and orthonormal rows that span them in turn."""
    values, vectors = np.linalg.eig(matrix)
    leading = np.argsort(-values.real, kind="stable")[:count]
    real = np.where(values.imag < 0, vectors.imag, vectors.real)  # a complex pair spans a plane
    return values.real[leading], np.linalg.qr(real[:, leading])[0].T
