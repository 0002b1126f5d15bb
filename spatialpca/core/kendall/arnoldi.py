"""Leading eigenpairs of an operator that is symmetric but for a sampling error."""

from collections.abc import Callable

import numpy as np

from ..work import Workspace
from .vectors import Vectors, combine, inner

BASIS_BLOCKS = 4
MAX_PASSES = 50


def arnoldi_eigenpairs(
    work: Workspace,
    multiply: Callable[[Vectors, str], Vectors],
    start: Vectors,
    count: int,
    tolerance: float,
    name: str,
) -> tuple[np.ndarray, Vectors, int]:
    """Restarted block Arnoldi iteration: as many eigenpairs as `start` has vectors, and the passes.

    Sampled columns make the operator unsymmetric, and averaging it with its transpose would put
    spikes on the sampled cells. So its own leading invariant subspace is found, and only its
    projection on that is symmetrised. A checkpoint keeps the products; the rest is quickly redone.
    """
    basis, products, passes = [_orthonormal_rest(start, [])], list[Vectors](), 0
    with work.progress.converging("Finding modes", tolerance) as report:
        while True:
            passes += 1
            durable = f"{name}-{passes}"
            products.append(start.finished(durable) or multiply(basis[-1], durable))
            projected = inner(basis, products)
            values, mixing = _leading_schur_vectors(projected, start.count)
            within = mixing @ projected.T @ mixing.T @ mixing
            residuals = combine([*products, *basis], np.hstack([mixing, -within]).T)
            lengths = np.sqrt(inner([residuals], [residuals]).diagonal()[:count])
            error = float((lengths / np.abs(values[:count]).clip(1e-300)).max())
            report(error)
            if error <= tolerance or passes == MAX_PASSES:
                break
            if len(basis) == BASIS_BLOCKS:
                basis, products = [_merge(basis, mixing.T)], [_merge(products, mixing.T)]
            basis.append(_orthonormal_rest(residuals, basis))
            residuals.drop()
    for used in (residuals, *products):
        used.drop()
    values, turn = np.linalg.eigh(mixing @ (projected + projected.T) @ mixing.T / 2)
    return values[::-1], _merge(basis, mixing.T @ turn[:, ::-1]), passes


def _merge(blocks: list[Vectors], weights: np.ndarray) -> Vectors:
    merged = combine(blocks, weights)
    for block in blocks:
        block.drop()
    return merged


def _orthonormal_rest(vectors: Vectors, basis: list[Vectors]) -> Vectors:
    """Orthonormal vectors that span what `vectors` add to `basis`."""
    rough = _whitened(vectors, basis)
    rest = _whitened(rough, basis)  # removes what rounding left of the basis
    rough.drop()
    return rest


def _whitened(vectors: Vectors, basis: list[Vectors]) -> Vectors:
    overlap, gram = np.split(inner([*basis, vectors], [vectors]), [-vectors.count])
    lengths = np.sqrt(gram.diagonal()).clip(1e-30)
    sizes, axes = np.linalg.eigh((gram - overlap.T @ overlap) / np.outer(lengths, lengths))
    weights = (axes / np.sqrt(sizes.clip(1e-14))) @ axes.T / lengths[:, None]
    return combine([*basis, vectors], np.vstack([-overlap @ weights, weights]))


def _leading_schur_vectors(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues with the largest real parts, and orthonormal rows that span them in turn."""
    values, vectors = np.linalg.eig(matrix)
    leading = np.argsort(-values.real, kind="stable")[:count]
    real = np.where(values.imag < 0, vectors.imag, vectors.real)  # a complex pair spans a plane
    return values.real[leading], np.linalg.qr(real[:, leading])[0].T
