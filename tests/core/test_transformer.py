import jax
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

from recjax import nn
from recjax.models import encoding

LENGTH, DIM = 8, 6


@pytest.fixture(scope="module", params=[1, 2], ids=["one head", "two heads"])
def encoder(request):
    """A module and random weights for it."""
    module, rng = nn.Transformer(2, request.param), np.random.default_rng(0)
    inputs = np.zeros((1, LENGTH, DIM), "f"), np.zeros((1, LENGTH), "i")
    shapes = jax.eval_shape(module.init, jax.random.key(0), *inputs)["params"]
    return module, jax.tree.map(lambda s: rng.normal(0, 0.4, s.shape).astype("f"), shapes)


def last_state(weights, vectors):
    """The transformer on one history, written out position by position."""

    def unit(x):
        return x / np.sqrt((x**2).mean(axis=-1, keepdims=True) + 1e-6)

    x = vectors.astype(float) * DIM**0.5
    for block, table in enumerate(weights["positions"]):
        matrices = {name: w["kernel"] for name, w in weights[f"attention{block}"].items()}
        query, key, value = (
            np.split(unit(x) @ matrices.get(name, np.eye(DIM)), len(table), axis=1)
            for name in ("query", "key", "value")
        )
        mixed = []
        for t in range(len(x)):
            for q, k, v, bias in zip(query, key, value, table, strict=True):
                logits = k[: t + 1] @ q[t] / len(q[t]) ** 0.5 + 4 * bias[t::-1]
                mixed.append(scipy.special.softmax(logits) @ v[: t + 1])
        x = x + np.reshape(mixed, x.shape) @ matrices.get("output", np.eye(DIM))
        hidden = weights[f"hidden{block}"]
        hidden = np.maximum(unit(x) @ hidden["kernel"] + hidden["bias"], 0)
        x = x + hidden @ weights[f"output{block}"]["kernel"]
    return unit(x[-1]) * weights["scale"] + weights["shift"]


@settings(max_examples=8)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=30))
def test_packed_histories_are_encoded_as_if_each_were_alone(encoder, sizes):
    rng, end = np.random.default_rng(len(sizes)), np.cumsum(sizes)
    table, items = rng.normal(size=(20, DIM)).astype("f"), rng.integers(20, size=end[-1])
    states = encoding.last_states(*encoder, table.__getitem__, items, np.array(sizes))
    wanted = [last_state(encoder[1], table[h[-LENGTH:]]) for h in np.split(items, end[:-1])]
    np.testing.assert_allclose(states, wanted, atol=1e-3)


def test_later_events_other_users_and_padding_change_nothing(encoder):
    module, weights = encoder
    places = np.array([[40, 41, 0, 1, 2, 3, 0, 0]])
    vectors = np.random.default_rng(0).normal(size=(1, LENGTH, DIM)).astype("f")
    apply = jax.jit(lambda x: module.apply({"params": weights}, x, places)[0])
    for changed, affected in ((0, [0, 1]), (4, [4, 5]), (6, [6])):
        other = vectors.copy()
        other[0, changed] += 100 * np.arange(DIM)
        assert np.flatnonzero((apply(other) != apply(vectors)).any(axis=1)).tolist() == affected
