"""Composite quantile PCA beside pyrpca, rrcov::PcaHubert, SparsePCA and ordinary PCA.

Run ``python -m benchmarks.quantile``, or name parts: accuracy, sparse, speed, large.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from pyrpca import rpca_pcp_ialm
from scipy.linalg import subspace_angles
from sklearn.decomposition import SparsePCA
from threadpoolctl import threadpool_limits

import spatialpca as sp

from .harness import best_time, print_table

NOISES = {
    "Gaussian": lambda rng, s: rng.standard_normal(s),
    "t(2)": lambda rng, s: rng.standard_t(2, s),
    "Cauchy": lambda rng, s: rng.standard_cauchy(s),
    "log-normal": lambda rng, s: rng.lognormal(0, 1.25, s),
    "10% of values wild": lambda rng, s: (
        rng.normal(0, 1, s) + (rng.random(s) < 0.1) * rng.normal(0, 30, s)
    ),
    "bimodal": lambda rng, s: rng.choice([-1.5, 1.5], s) + rng.normal(0, 0.5, s),
    "10% of samples shifted": lambda rng, s: (
        rng.normal(0, 1, s) + np.outer(np.arange(s[0]) % 10 == 0, rng.normal(0, 5, s[1]))
    ),
}
SHAPES = {(200, 2000): 2, (60, 1000): 2, (400, 200): 2}  # and their numbers of seeds
HUBERT = """
a <- commandArgs(TRUE); n <- as.integer(a[2]); d <- as.integer(a[3]); set.seed(1)
for (path in list.files(a[1], full.names = TRUE)) {
  x <- matrix(readBin(path, "double", n * d), n, d, byrow = TRUE)
  writeBin(as.vector(rrcov::PcaHubert(x, k = 3)@loadings), path)
}
"""


def planted(noise, shape, seed):
    """Three modes with deviations (1, 0.7, 0.5) sqrt(d) in noise, and the modes."""
    rng = np.random.default_rng(seed)
    modes = np.linalg.qr(rng.standard_normal((shape[1], 3)))[0].T
    signal = rng.standard_normal((shape[0], 3)) * [1, 0.7, 0.5] * np.sqrt(shape[1]) @ modes
    return as_field(signal + NOISES[noise](rng, shape)), modes


def as_field(values):
    return xr.DataArray(values, dims=("time", "cell"))


def pyrpca_modes(field):
    values = field.values - np.median(field.values, axis=0)
    low_rank = rpca_pcp_ialm(values, max(values.shape) ** -0.5, verbose=False)[0]
    return np.linalg.svd(low_rank - low_rank.mean(axis=0), full_matrices=False)[2][:3]


def hubert_modes(fields):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(index)) for index in range(len(fields))]
        for field, path in zip(fields, paths, strict=True):
            field.values.tofile(path)
        subprocess.run(["Rscript", "-e", HUBERT, folder, *map(str, fields[0].shape)], check=True)
        return [np.fromfile(path).reshape(3, -1) for path in paths]


def accuracy_rows(shape, seeds):
    solvers = [
        lambda field: sp.pca(field, 3).eofs,
        pyrpca_modes,
        lambda field: sp.quantile_pca(field, 3).eofs,
        lambda field: sp.quantile_pca(field, 3, smoothing="auto").eofs,
        lambda field: sp.quantile_pca(field, 3, trim=0.25).eofs,
    ]
    for noise in NOISES:
        fields, truths = zip(*(planted(noise, shape, seed) for seed in range(seeds)), strict=True)
        plain, peer, ours, *tuned = (mean_sine(map(solve, fields), truths) for solve in solvers)
        hubert = mean_sine(hubert_modes(fields), truths) if shutil.which("Rscript") else "no R"
        yield noise, plain, peer, hubert, ours, *tuned, ours / peer, ours / plain


def mean_sine(found, truths):
    angles = [subspace_angles(np.asarray(a).T, b.T) for a, b in zip(found, truths, strict=True)]
    return float(np.sin(np.max(angles, axis=1)).mean())


def accuracy():
    header = ["noise", "pca", "pyrpca", "PcaHubert", "quantile_pca", 'smoothing="auto"']
    header += ["trim=0.25", "default / pyrpca", "default / pca"]
    for shape, seeds in SHAPES.items():
        title = f"Sine of the subspace error, {shape[0]} x {shape[1]:,}, mean of {seeds} seeds"
        print_table(title, header, accuracy_rows(shape, seeds))


def sparse_rows():
    support = np.arange(500) < 30
    for strength in (0.7, 1.0, 2.0):
        wrong = []
        for seed in range(3):
            rng = np.random.default_rng(seed)
            values = np.outer(rng.normal(0, strength, 100), support) + rng.standard_t(2, (100, 500))
            found = [sp.quantile_pca(as_field(values), 1, penalty="cv").eofs.values]
            for alpha in (1, 4, 8, 12):
                found.append(SparsePCA(1, alpha=alpha, random_state=0).fit(values).components_)
            counts = [((mode[0] != 0) != support).sum() for mode in found]
            wrong.append((counts[0], counts[1], min(counts[1:])))
        yield strength, *np.mean(wrong, axis=0).tolist()


def sparse():
    title = "Cells wrongly in or out of a mode of 30 in 500; t(2) noise, 100 samples, 3 seeds"
    header = ["loading", 'penalty="cv"', "SparsePCA", "SparsePCA, best alpha by the truth"]
    print_table(title, header, sparse_rows())


def speed_rows():
    for noise in ("Gaussian", "t(2)", "log-normal"):
        field = planted(noise, (200, 2000), 0)[0]
        ours = best_time(lambda field=field: sp.quantile_pca(field, 3), 7)
        times = []
        for threads in (1, None):  # whichever suits the peer
            with threadpool_limits(threads):
                times.append(
                    best_time(partial(rpca_pcp_ialm, field.values, 2000**-0.5, verbose=False), 2)
                )
        peer = min(times)
        yield noise, ours, peer, peer / ours


def speed():
    header = ["noise", "quantile_pca", "pyrpca", "times as fast"]
    print_table("Seconds for 3 modes of 200 x 2,000", header, speed_rows())


def large_rows(shape=(540, 259_200)):
    rng = np.random.default_rng(0)
    for rank in (30, 3):
        scores = rng.standard_normal((shape[0], rank)) / np.arange(1, rank + 1) ** 0.7
        values = rng.standard_normal(shape, np.float32)
        values += scores.astype(np.float32) @ rng.standard_normal((rank, shape[1]), np.float32)
        field, fits = as_field(values), []
        sp.quantile_pca(field[:, :300], 2)  # compiles the float32 kernels
        plain = best_time(lambda field=field: sp.pca(field, 10), 2)
        ours = best_time(lambda f=field, fits=fits: fits.append(sp.quantile_pca(f, 10)), 1)
        yield rank, plain, ours, fits[0].parameters["steps"], fits[0].converged, ours / plain


def large():
    header = ["true modes", "pca", "quantile_pca", "steps", "converged", "times as long"]
    print_table("Seconds for 10 modes of 540 x 259,200 in memory", header, large_rows())


def main(names=()):
    parts = {part.__name__: part for part in (accuracy, sparse, speed, large)}
    with warnings.catch_warnings(), sp.set_options(progress=False):
        warnings.filterwarnings("ignore", "one value dominates")
        for name in names or parts:
            parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
