import numpy as np
import pytest
from kendall.reference import make_values, pair_signs, tau_b
from scipy.stats import kendalltau, rankdata

from spatialpca.core.kendall import signs, tau, tree
from spatialpca.core.kendall.ranks import Groups, census, rank
from spatialpca.core.kendall.tau import Form, tile

ROUNDING = 6e-8  # of float32


@pytest.fixture(params=["bits", "tree"])
def each_kernel(request, monkeypatch):
    monkeypatch.setattr(tau, "prefers_bits", lambda *_: request.param == "bits")


def awkward_values(n, d, tied, gaps, seed):
    """Ties are in some cells only, so that panels with and without them meet in one tile."""
    values = make_values(n, d, gaps=gaps, seed=seed)
    if tied:
        values[:, d // 2 :] = make_values(n, d, tied=True, gaps=gaps, seed=seed)[:, d // 2 :]
        values[:, -1] = 3.0
    if gaps and d > 2:
        values[:, 1] = np.nan
        values[1:, 2] = np.nan
    return values


# 11 and 12 samples straddle one word, 91 and 92 one set of words, 32 and 33 one level of the tree.
@pytest.mark.parametrize("n", [2, 3, 11, 12, 32, 33, 91, 92, 128, 129])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_tiles_equal_the_definition(each_kernel, n, tied, gaps):
    rng = np.random.default_rng(n)
    for d in (1, 15, 16, 17, 50):
        values = awkward_values(n, d, tied, gaps, seed=n + d)
        for labels in (np.zeros(n, int), rng.choice([-4, 0, 9], n), np.arange(n) // 2):
            ranks, groups, expected = rank(values, labels), Groups(labels), tau_b(values, labels)
            if groups.n_pairs:
                whole = tile(ranks, ranks, groups, Form.TAU)
                np.testing.assert_allclose(whole, expected, rtol=0, atol=ROUNDING)
                top, left = rng.integers(d, size=2)
                part = tile(ranks[: top + 1], ranks[left:], groups, Form.TAU)
                np.testing.assert_allclose(part, whole[: top + 1, left:], rtol=0, atol=ROUNDING)


@pytest.mark.parametrize("n", [1024, 1025, 1900])
def test_long_records_equal_scipy(each_kernel, n):
    values, labels = make_values(n, 6, seed=n), np.zeros(n, int)
    values[:, 3:] = make_values(n, 3, tied=True, gaps=0.05)
    ranks = rank(values, labels)
    expected = [[kendalltau(a, b, nan_policy="omit")[0] for b in values.T] for a in values.T]
    found = tile(ranks, ranks, Groups(labels), Form.TAU)
    np.testing.assert_allclose(found, expected, rtol=0, atol=ROUNDING)


@pytest.mark.parametrize("n", [32_767, 32_768, 200_000])
def test_counts_are_exact_on_both_sides_of_16_bit_ranks(n):
    steps, labels = np.arange(n, dtype=float), np.zeros(n, int)
    swapped = steps.copy()
    swapped[[5, 6]] = swapped[[6, 5]]
    rain = make_values(n, 2, tied=True, gaps=0.05)
    values = np.column_stack([steps, -steps, swapped, steps >= 100, rain])
    ranks, groups = rank(values, labels), Groups(labels)
    numerators = tree.count(ranks[:1], ranks[:4], groups, gaps=False)[0, 0]
    pairs = n * (n - 1) // 2
    assert numerators.tolist() == [pairs, -pairs, pairs - 2, 100 * (n - 100)]
    expected = [kendalltau(values[:, -1], b, nan_policy="omit")[0] for b in values.T]
    found = tile(ranks, ranks, groups, Form.TAU)
    np.testing.assert_allclose(found[-1], expected, rtol=0, atol=ROUNDING)


def test_groups_of_one_sample_leave_tau_undefined():
    labels = np.arange(5)
    ranks = rank(make_values(5, 3), labels)
    assert np.isnan(tile(ranks, ranks, Groups(labels), Form.TAU)).all()


def test_the_kernel_follows_the_record_and_its_ties():
    def prefers_bits(n, tied, n_groups=1):
        labels = np.arange(n) % n_groups
        counts = census(rank(make_values(n, 200, tied=tied), labels), Groups(labels))
        return tau.prefers_bits(counts, counts, Groups(labels), False)

    assert prefers_bits(540, tied=True)
    assert prefers_bits(4000, tied=False)
    assert not prefers_bits(4000, tied=True)
    assert prefers_bits(4000, tied=True, n_groups=12)


def test_ranks_are_centred_and_doubled_mid_ranks():
    values = make_values(50, 7, tied=True) * 1e-30
    expected = 2 * rankdata(values, axis=0) - 51
    np.testing.assert_array_equal(rank(values, np.zeros(50, int)).T, expected)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_sine_is_its_linear_part_plus_the_remainder(each_kernel, gaps):
    values, labels = awkward_values(41, 37, True, gaps, seed=1), np.arange(41) % 2
    ranks, groups = rank(values, labels), Groups(labels)
    sine = np.nan_to_num(np.sin(np.pi / 2 * tau_b(values, labels)))
    unit = np.nan_to_num(pair_signs(values, labels))
    unit /= np.linalg.norm(unit, axis=0).clip(1)
    np.testing.assert_allclose(tile(ranks, ranks, groups, Form.SINE), sine, atol=3e-7)
    remainder = tile(ranks, ranks, groups, Form.REMAINDER)
    np.testing.assert_allclose(remainder, sine - np.pi / 2 * unit.T @ unit, atol=3e-7)


@pytest.mark.parametrize("n", [2, 6, 7, 40])
def test_sign_products_equal_dense_algebra_over_any_ranges_of_pairs(n):
    values, labels = awkward_values(n, 45, True, 0.1, seed=n), np.arange(n) // 25
    ranks, groups = rank(values, labels), Groups(labels)
    vectors = np.random.default_rng(n).normal(size=(45, 2 * signs.WIDTH)).astype(np.float32)
    unit = np.nan_to_num(pair_signs(values, labels))
    unit /= np.linalg.norm(unit, axis=0).clip(1)
    spans = [(groups, start, start + 50) for start in range(0, groups.n_pairs, 50)]
    found = sum(
        signs.backward(
            ranks, signs.forward(ranks, vectors, np.ones(len(ranks)), signs.WIDTH, *span), *span
        )
        for span in spans
    )
    np.testing.assert_allclose(found, unit.T @ unit @ vectors[:, signs.WIDTH :], atol=1e-5)


def test_ranks_tell_the_last_bits_apart_and_both_zeros_alike():
    rng = np.random.default_rng(0)
    close = 1 + rng.integers(0, 40, 300) * np.finfo(float).eps
    zeros = rng.choice([-0.0, 0.0, 5e-324, -5e-324, -1e308, 1e308], 300)
    values = np.column_stack([close, -close, zeros, rng.normal(size=300)])
    expected = 2 * rankdata(values, axis=0) - 301
    np.testing.assert_array_equal(rank(values, np.zeros(300, int)).T, expected)
