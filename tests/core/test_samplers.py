import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from recjax import samplers
from recjax.training.keys import GENERATOR

RNG = np.random.default_rng(0)
ITEMS = (RNG.normal(size=(12, 3)) * [1, 3, 0.3] + [5, 0, 0]).astype(np.float32)
QUERIES = np.array([[1, -0.5, 2], [-2, 0, 0], [0.1, 1, -3]], np.float32)
COUNTS = np.arange(12, dtype=np.int32) ** 2
ROOTS = np.sqrt(COUNTS + 1)


def rank_mixture_law(query, mean_rank):
    """The paper's three steps, summed over all of their outcomes."""
    of_rank = np.exp(-np.arange(12) / mean_rank)
    of_factor = np.abs(query) * ITEMS.std(axis=0)
    law = np.zeros(12)
    for factor in range(3):
        best_first = np.argsort(-np.sign(query[factor]) * ITEMS[:, factor])
        law[best_first] += of_factor[factor] / of_factor.sum() * of_rank / of_rank.sum()
    return law


def by_rank(values, mean_rank):
    """Ranks by falling value, equal values by position."""
    law = np.exp(-np.argsort(np.argsort(-values, kind="stable")) / mean_rank)
    return law / law.sum()


LAWS = [
    (samplers.Geometric(3.0), lambda query: by_rank(COUNTS, 3.0)),
    (samplers.Adaptive(3.0), lambda query: by_rank(ITEMS @ query, 3.0)),
    (samplers.Uniform(), lambda query: np.full(12, 1 / 12)),
    (samplers.Popularity(0.5, 1), lambda query: ROOTS / ROOTS.sum()),
    (samplers.RankMixture(2.0), lambda query: rank_mixture_law(query, 2.0)),
    (samplers.RankMixture(500.0), lambda query: rank_mixture_law(query, 500.0)),
]


@pytest.mark.parametrize("generator", ["threefry2x32", GENERATOR], ids=["default", "training"])
@pytest.mark.parametrize(("sampler", "law"), LAWS)
def test_draws_and_log_q_follow_the_exact_distribution(sampler, law, generator):
    key, state = jax.random.key(0, impl=generator), sampler.init(ITEMS, COUNTS)
    negatives, log_q = jax.jit(sampler.sample, static_argnums=3)(key, state, QUERIES, 100_000)
    for query, drawn, logs in zip(QUERIES, np.asarray(negatives), log_q, strict=True):
        observed, expected = np.bincount(drawn, minlength=12), law(query.astype(float))
        assert scipy.stats.chisquare(observed, expected / expected.sum() * len(drawn)).pvalue > 1e-3
        np.testing.assert_allclose(np.exp(logs), expected[drawn], rtol=1e-4)


class VariantsTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_vmap_equals_a_loop(self):
        keys = jax.random.split(jax.random.key(1), 2)
        for sampler, _ in LAWS:

            def draw(key, sampler=sampler):
                return sampler.sample(key, sampler.init(ITEMS, COUNTS), QUERIES, 5)[0]

            np.testing.assert_array_equal(self.variant(jax.vmap(draw))(keys), list(map(draw, keys)))


@pytest.mark.parametrize("items", [ITEMS, np.zeros((12, 3)), ITEMS[:1], ITEMS[:, :1]])
def test_degenerate_vectors_give_valid_draws(items):
    sampler = samplers.RankMixture(3.0)
    state = sampler.init(items, COUNTS[: len(items)])
    negatives, log_q = sampler.sample(jax.random.key(0), state, jnp.zeros((2, items.shape[1])), 50)
    assert 0 <= negatives.min() <= negatives.max() < len(items)
    assert np.isfinite(log_q).all()


def test_exact_adaptive_sampling_ranks_equal_scores_by_position():
    scores, sampler = np.float32([1, -2, 1, 0, -2, 1, 7]), samplers.Adaptive(2.0)
    state = sampler.init(scores[:, None], None)
    negatives, log_q = sampler.sample(jax.random.key(0), state, np.ones((50, 1)), 9)
    np.testing.assert_allclose(np.exp(log_q), by_rank(scores, 2.0)[negatives], rtol=1e-5)


def test_the_order_of_a_large_catalogue_is_off_by_little():
    values = np.random.default_rng(1).normal(size=(200_000, 1)).astype(np.float32)
    order = np.asarray(samplers.RankMixture().init(values, None).order[0])
    true_rank = np.argsort(np.argsort(-values[:, 0]))
    assert np.array_equal(np.sort(order), np.arange(len(values)))
    assert np.abs(true_rank[order] - np.arange(len(values)))[:2000].max() <= 2000 / 100


@pytest.mark.parametrize("mean_rank", [0, -1.0, float("nan"), "high"])
def test_a_meaningless_mean_rank_is_refused(mean_rank):
    with pytest.raises(ValueError, match="mean_rank"):
        samplers.RankMixture(mean_rank)


def test_popularity_loses_no_item_of_a_large_catalogue():
    counts = np.append(np.full(10, 10**8), np.ones(2_000_000)).astype(np.int32)
    assert np.diff(samplers.Popularity().init(None, counts)).min() == 1
