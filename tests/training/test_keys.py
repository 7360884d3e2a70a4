import jax
import numpy as np
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from recjax.indexing import below
from recjax.training.keys import GENERATOR

KEY = jax.random.key(0, impl=GENERATOR)


def test_numbers_are_uniform_and_independent_of_their_neighbours():
    values = np.asarray(jax.random.uniform(KEY, (400_000,)))
    assert scipy.stats.kstest(values, "uniform").pvalue > 1e-3
    for lag in (1, 2, 128, 4096):
        table = np.histogram2d(values[:-lag], values[lag:], 16)[0]
        assert scipy.stats.chi2_contingency(table).pvalue > 1e-3


def test_every_bit_is_fair():
    bits = np.unpackbits(np.asarray(jax.random.bits(KEY, (100_000, 1))).view(np.uint8), axis=1)
    assert np.abs(bits.mean(axis=0) - 0.5).max() < 4 * 0.5 / np.sqrt(100_000)


def test_derived_keys_give_unrelated_streams():
    folded = [jax.random.fold_in(KEY, number) for number in range(4)]
    keys = [KEY, *folded, *jax.random.split(KEY, 3), *jax.random.split(folded[0])]
    streams = np.array([jax.random.normal(key, (40_000,)) for key in keys])
    assert np.abs(np.corrcoef(streams) - np.eye(len(keys))).max() < 4 / np.sqrt(40_000)


def test_other_distributions_work():
    assert abs(jax.random.bernoulli(KEY, 0.1, (100_000,)).mean() - 0.1) < 0.004
    assert sorted(jax.random.permutation(KEY, 50).tolist()) == list(range(50))


@given(st.integers(0, 2**32 - 1), st.integers(1, 2**31 - 1))
def test_an_index_is_the_upper_word_of_the_product(bits, bound):
    assert below(np.uint32(bits), bound) == bits * bound >> 32
