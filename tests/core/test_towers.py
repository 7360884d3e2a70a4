"""The parts of the feature models, against their equations."""

import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.special

import recjax as rj
from recjax import nn
from recjax.models.bags import Bags
from recjax.models.decoupled import Tower

RNG = np.random.default_rng(0)
KEY = jax.random.key(0)


def scrambled(module, *inputs):
    shapes = jax.eval_shape(module.init, KEY, *inputs)
    return jax.tree.map(lambda like: RNG.normal(size=like.shape).astype("f"), shapes)


def test_a_steps_bags_sum_to_the_sparse_product_on_average():
    matrix = sp.random_array((300, 900), density=0.003, rng=0, dtype="f").toarray()
    matrix[:, :2], matrix[7, 10:50] = 0.5, 0.1
    table, bags = RNG.normal(size=(900, 3)).astype("f"), Bags.of(sp.csr_array(matrix))

    def summed(key):
        rows, values = bags.read(key, np.arange(300))
        vectors = jax.tree.map(lambda rows: jax.numpy.asarray(table)[rows], rows)
        return nn.FeatureEmbedding().apply({}, vectors, values)

    draws = jax.jit(jax.vmap(summed))(jax.random.split(KEY, 2000))
    assert 0 < bags.width < 40 and draws[:, 7].std() > 0.1
    np.testing.assert_allclose(draws.mean(axis=0), matrix @ table, atol=0.15)


def test_attention_is_the_papers_softmax():
    ids, content = RNG.normal(size=(2, 5, 4)).astype("f")
    weights = scrambled(nn.Attention(), ids, content)
    layer, h = weights["params"]["Dense_0"], weights["params"]["h"]
    energies = [np.tanh(x @ layer["kernel"] + layer["bias"]) @ h for x in (ids, content)]
    found = jax.nn.sigmoid(nn.Attention().apply(weights, ids, content))
    np.testing.assert_allclose(found, scipy.special.softmax(energies, 0)[0], atol=0.01)


def test_result_attention_by_hand():
    # Products of 2 and 12, a logit of ln 3, so weights of 3/4 and 1/4, and biases of 5.
    query, item = np.array([1, 3, np.log(3), 1, 5, 1]), np.array([2, 4, 1, 0, 1, 0.0])
    score = rj.scorers.ResultAttention(1)(lambda part: np.vecdot(query[part], item[part]))
    assert score == pytest.approx(1.5 + 3 + 5)


def test_the_gate_reads_frequency_alone_and_never_an_untrained_id():
    ids, content = RNG.normal(size=(2, 3, 4)).astype("f")
    frequency = np.array([[1, 0.5, 0], [1, 0.5, 0], [0, 0, 0]], "f")
    tower = Tower(experts="features")
    weights = scrambled(tower, ids, content, frequency)
    first, second = (tower.apply(weights, x, content, frequency) for x in (ids, -ids))
    assert 0 < first.id_weight[0] == first.id_weight[1] < 1 and first.id_weight[2] == 0
    assert (first.main == second.main).all(axis=1).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("experts", "main", "other"), [("distributions", 0, 1), ("head_tail", 1, 1)]
)
def test_experts_that_divide_the_data_learn_only_from_their_part(experts, main, other):
    ids, tail = RNG.normal(size=(3, 4)).astype("f"), np.tile(np.float32([1, 0, 0]), (3, 1))
    tower = Tower(experts=experts)
    weights = scrambled(tower, ids, ids, tail)
    for branch, learner in enumerate((main, other)):
        found = jax.grad(lambda w, b=branch: tower.apply(w, ids, ids, tail)[b].sum())(weights)
        layers = [found["params"]["Experts_0"][f"Residual_{n}"]["Dense_0"] for n in (0, 1)]
        assert [bool(layer["kernel"].any()) for layer in layers] == [learner == 0, learner == 1]


def test_towers_start_as_the_sum_of_their_inputs():
    ids, content = RNG.normal(size=(2, 3, 4)).astype("f")
    tower = Tower((8, 6), "features", bilateral=True)
    found = jax.jit(tower.init_with_output)(KEY, ids, content, np.ones((3, 3), "f"))[0]
    np.testing.assert_allclose([found.main, found.other], [ids + content] * 2, atol=1e-5)


@hypothesis.settings(max_examples=4)
@hypothesis.given(st.integers(0, 2**16), st.sampled_from([70, 20_000]))
def test_a_filter_has_every_item_and_few_others(seed, num_items):
    matrix = sp.random_array((6, num_items), density=30 / num_items, format="csr", rng=seed)
    sets = rj.seen.ItemFilter.from_csr(matrix)
    found = np.asarray(jax.jit(rj.seen.may_contain)(sets, np.arange(6), np.arange(num_items)))
    has = matrix.toarray() > 0
    assert found[has].all() and found[~has].mean() <= (num_items > 1024) / 64
