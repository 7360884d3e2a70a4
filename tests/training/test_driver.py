"""The loop itself, on an objective that has a table and a Flax module."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from recjax import DivergenceError, training
from recjax.training import Batch, Learner, Monitor, Params, Plan

HEAD = nn.Dense(1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Regression:
    targets: jax.Array
    STATS = ("loss",)
    stats_size = 4

    def refresh(self, params):
        return None

    def draw(self, key, params, state, steps):
        rows = jax.random.randint(key, (len(steps), 4), 0, len(self.targets))
        return Batch({"row": rows}, self.targets[rows])

    def loss(self, vectors, dense, inputs, progress):
        errors = (HEAD.apply({"params": dense}, vectors["row"])[:, 0] - inputs) ** 2
        return errors.sum(), errors[None]


TARGETS = np.array([1, -2, 0.5, 3, 0], np.float32)
START = Params(
    {"row": np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)},
    {"kernel": np.array([[0.5], [-0.3]], np.float32), "bias": np.zeros(1, np.float32)},
)


def train(optimizer, epochs=30, **monitor):
    learner = Learner(Regression(TARGETS), optimizer, optax.sgd(0.01))
    plan = Plan(epochs, blocks=3, steps=4, refresh_every=2)
    return training.train(learner, START, plan, lambda: START, seed=0, monitor=Monitor(**monitor))


@pytest.mark.parametrize(
    "optimizer", [training.SGD(0.05), training.Adagrad(0.5), training.Dense(optax.adam(0.05))]
)
def test_tables_and_dense_weights_learn_together(optimizer):
    params, history = train(optimizer)
    fitted = HEAD.apply({"params": params.dense}, params.tables["row"])[:, 0]
    np.testing.assert_allclose(fitted, TARGETS, atol=0.02)
    assert not np.allclose(params.dense["kernel"], START.dense["kernel"])
    assert [record["epoch"] for record in history] == list(range(1, 31))
    assert history[-1]["loss"] < 0.01 < history[0]["loss"]


def test_the_sparse_step_equals_the_dense_one_with_repeated_rows():
    objective, batch = Regression(TARGETS), Batch({"row": jnp.array([3, 3, 0, 3])}, TARGETS[:4])
    learner = Learner(objective, training.SGD(0.1), optax.sgd(0.1))
    state, _ = jax.jit(learner.step)(learner.init(START), batch, 0.0)

    def whole(params):
        vectors = {"row": params.tables["row"][batch.rows["row"]]}
        return objective.loss(vectors, params.dense, batch.inputs, 0)[0]

    expected = jax.tree.map(lambda w, g: w - 0.1 * g, START, jax.grad(whole)(START))
    for got, wanted in zip(*map(jax.tree.leaves, (state.params, expected)), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5)


def test_adagrad_accumulates_a_batch_before_it_moves():
    # Mean squares 9 and 16 add up to 25, so both gradients are divided by 5.
    table, state = training.Adagrad(1.0, 0.0).update(
        jnp.zeros((2, 2)), jnp.zeros(2), jnp.array([1, 1]), jnp.array([[3.0, 3], [4, -4]]), 0.5
    )
    np.testing.assert_allclose(table, [[0, 0], [-0.7, 0.1]], rtol=1e-6)
    np.testing.assert_allclose(state, [0, 25])


def scripted(scores):
    shown = []

    def validate(params, epoch):
        shown.append(params)
        return {"validation": scores[len(shown) - 1]}

    return validate, shown


def test_early_stopping_returns_the_best_weights():
    validate, shown = scripted([0.1, 0.2, 0.5, 0.4, 0.3, 0.3, 0.3, 0.3, 0.9])
    params, history = train(training.SGD(0.05), epochs=20, measure=validate)
    assert history[-1]["epoch"] == 7
    np.testing.assert_array_equal(params.tables["row"], shown[2].tables["row"])
    assert not np.array_equal(params.tables["row"], shown[-1].tables["row"])


def test_training_that_still_climbs_towards_its_warm_start_goes_on():
    validate, shown = scripted([0.5, *np.linspace(0.1, 0.6, 10)])
    params, history = train(training.SGD(0.05), epochs=10, measure=validate)
    assert history[-1]["epoch"] == 10
    np.testing.assert_array_equal(params.tables["row"], shown[-1].tables["row"])


def test_divergence_names_its_cause():
    with pytest.raises(DivergenceError, match=r"diverged in epoch 1.*learning_rate"):
        train(training.SGD(1e6))


def test_progress_goes_to_standard_error_when_asked(capsys):
    train(training.SGD(0.05), epochs=2)
    assert capsys.readouterr() == ("", "")
    train(training.SGD(0.05), epochs=2, progress=True)
    out, err = capsys.readouterr()
    assert not out and "2.0/2" in err and "loss=" in err
