import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse as sp

import recjax as rj
from recjax.data.training_set import TrainingSet
from recjax.models.spectral import spectral_vectors
from recjax.training import Batch, Params, steps
from tests.events import events


def drawn(config, data, steps=400):
    """The users, positives, negatives and negatives' mask of many steps."""
    learner, shapes, _ = config.setup(TrainingSet(data))
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda s: rng.normal(size=s.shape).astype(s.dtype), shapes)
    objective = learner.objective
    batch = objective.draw(jax.random.key(0), params, objective.refresh(params), jnp.arange(steps))
    items = np.asarray(batch.rows["item"]).reshape(batch.rows["user"].size, -1)
    unseen = np.asarray(batch.inputs[0]).reshape(len(items), -1)
    return np.ravel(batch.rows["user"]), *np.split(items, [objective.positives], axis=1), unseen


def test_one_step_is_the_papers_update():
    config = rj.BPR(
        2, optimizer="sgd", learning_rate=0.1, regularization=(0.1, 0.2, 0.3), per_user=1
    )
    learner, _, _ = config.setup(TrainingSet(events([(0, 0), (1, 1)])))
    w, h = np.array([[1.0, 2.0], [7, 7]]), np.array([[0.5, -1.0], [1.0, 0.25]])
    params = Params({"user": jnp.array(w), "item": jnp.array(h)}, {})
    batch = Batch(
        {"user": jnp.array([0]), "item": jnp.array([[0, 1]])}, (jnp.array([[True]]), None)
    )
    state, stats = learner.step(learner.init(params), batch, 0.0)
    magnitude = 1 / (1 + np.exp(-3))  # x_ui - x_uj = -1.5 - 1.5
    user = w[0] + 0.1 * (magnitude * (h[0] - h[1]) - 0.1 * w[0])
    items = h + 0.1 * np.array([magnitude * w[0] - 0.2 * h[0], -magnitude * w[0] - 0.3 * h[1]])
    np.testing.assert_allclose(state.params.tables["user"], [user, w[1]], rtol=1e-5)
    np.testing.assert_allclose(state.params.tables["item"], items, rtol=1e-5)
    np.testing.assert_allclose(stats[:, 0], [np.log1p(np.exp(3)), magnitude], rtol=1e-5)


def test_hardness_weighs_the_unseen_negatives_by_their_scores():
    config = rj.BPR(1, regularization=0, per_user=(1, 3), hardness=1.0)
    objective = config.setup(TrainingSet(events([(0, 0)])))[0].objective
    vectors = {"user": jnp.ones((1, 1)), "item": jnp.array([[[0], [0], [np.log(3)], [9]]])}
    total, _ = objective.loss(vectors, {}, (jnp.array([[True, True, False]]), None), 0.0)
    assert total == pytest.approx(np.log(2) / 4 + np.log(4) * 3 / 4)


@pytest.mark.parametrize("sampler", ["uniform", "rank_mixture"])
def test_a_dislike_is_neither_positive_nor_negative_and_a_seen_item_no_negative(sampler):
    rated = [(0, 0, 5), (0, 1, 1), (1, 0, 5), (1, 1, 5), (1, 2, 5), (2, 2, 1)]
    users, positives, negatives, unseen = drawn(rj.BPR(4, sampler=sampler), events(rated, "rating"))
    assert set(users) == {0, 1}
    assert set(positives[users == 0].ravel()) == {0}
    assert set(negatives[users == 0][unseen[users == 0]]) == {2}
    assert not unseen[users == 1].any()


def test_the_papers_activity_draws_every_like_equally_often():
    data = events([(0, 0), (1, 0), (1, 1), (1, 2)])
    users, positives, _, _ = drawn(rj.BPR(2, per_user=1, activity=1), data, steps=5000)
    shares = np.bincount(users * 3 + positives[:, 0]) / len(users)
    np.testing.assert_allclose(shares, [0.25, 0, 0, 0.25, 0.25, 0.25], atol=0.015)


@pytest.mark.parametrize("batch_size", [None, 1, 1000, 10**9])
def test_an_epoch_draws_about_as_many_positives_as_there_are_likes(shop, batch_size):
    data = TrainingSet(shop[0])
    learner, _, plan = rj.BPR(batch_size=batch_size).setup(data)
    per_step = learner.objective.batch_size * learner.objective.positives
    assert 1 <= plan.blocks * plan.steps * per_step / data.feedback.likes.nnz < 1.05


def test_a_huge_order_is_damped_and_a_return_nets():
    orders = [(0, 0, 1), (0, 1, 1), (0, 2, 20_000), (0, 3, 4), (0, 3, -4)]
    positives = drawn(rj.BPR(2), events(orders, "weight"), steps=4000)[1]
    shares = np.bincount(positives.ravel(), minlength=4) / positives.size
    np.testing.assert_allclose(shares, np.array([1, 1, 11, 0]) / 13, atol=0.01)  # 1 + ln 20,000


def test_the_spectral_start_reproduces_a_matrix_of_low_rank():
    blocks = sp.csr_array(np.kron(np.eye(2), np.ones((4, 4))))
    users, items = spectral_vectors(blocks, 6, np.random.default_rng(0))
    scores = users @ items.T
    np.testing.assert_allclose(scores / scores[0, 0], blocks.toarray(), atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"init": "random"},
        {"sampler": "uniform", "optimizer": "sgd", "per_user": 1, "init": "random"},
        {"optimizer": optax.adam(0.01)},
    ],
)
def test_other_settings_beat_popularity(shop, settings):
    train, test = shop
    model = rj.fit(rj.BPR(16, **settings), train)
    popular = rj.evaluate(rj.fit(rj.Popular(), train), test)
    assert rj.evaluate(model, test)["ndcg@10"] > 1.3 * popular["ndcg@10"]
    assert model.history["loss"].iloc[-1] < model.history["loss"].iloc[0]
    assert model.history["gradient_magnitude"].between(0, 1).all()


def test_the_rank_mixture_keeps_gradients_larger_than_uniform_sampling(shop):
    def magnitude(sampler):
        model = rj.fit(rj.BPR(16, sampler=sampler, hardness=0), shop[0])
        return model.history["gradient_magnitude"].iloc[-1]

    assert magnitude(rj.samplers.RankMixture(30.0)) > 1.3 * magnitude("uniform")


def test_own_parts_train_and_the_model_loads_without_them(shop, tmp_path):
    class FirstTen:
        def init(self, item_vectors, counts):
            return None

        def sample(self, key, state, queries, n):
            return jax.random.randint(key, (len(queries), n), 0, 10), None

    def hinge(positive, negative, *, where=None, weights=None):
        return (jax.nn.relu(1 + negative - positive[..., None]) * weights).sum(-1)

    model = rj.fit(rj.BPR(8, 5, FirstTen(), hinge), shop[0])
    scores = model.params.tables["user"] @ model.params.tables["item"].T
    assert scores[:, :10].mean() < scores[:, 10:].mean() - 0.1
    model.save(tmp_path / "model")
    loaded = rj.load(tmp_path / "model")
    assert loaded.recommend().equals(model.recommend())
    with pytest.raises(rj.RecjaxError, match="sampler was FirstTen"):
        rj.fit(loaded.config, shop[0])


def test_a_fit_compiles_two_programs_and_other_values_none(shop, compilations):
    config = rj.BPR(dim=7, epochs=3)
    with compilations() as first:
        rj.fit(config, shop[0])
    assert sorted(first) == ["jit(refresh)", "jit(run_blocks)"]
    changed = {"epochs": 5, "learning_rate": 0.03, "regularization": 1, "hardness": 0}
    changed |= {"sampler": rj.samplers.RankMixture(50), "init": "random", "activity": 1}
    with compilations() as second:
        rj.fit(dataclasses.replace(config, **changed), shop[0], seed=3)
    assert not second


def test_a_step_needs_no_memory_that_grows_with_the_tables(shop):
    learner, shapes, plan = rj.BPR(sampler="uniform").setup(TrainingSet(shop[0]))
    large = jax.tree.map(lambda s: jax.ShapeDtypeStruct((500_000, 64), s.dtype), shapes)
    program = steps.compiled(steps.trace(learner, large, plan.steps)[1].lower())
    assert program.memory_analysis().temp_size_in_bytes < 500_000 * 64 * 4 / 20


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("sampler", ["uniform", "rank_mixture"])
@pytest.mark.parametrize("optimizer", ["adagrad", "sgd", optax.adam(0.1)])
def test_every_training_step_lowers_for_accelerators(shop, platform, sampler, optimizer):
    learner, shapes, plan = rj.BPR(sampler=sampler, optimizer=optimizer).setup(TrainingSet(shop[0]))
    programs = steps.trace(learner, shapes, plan.steps)
    module = "".join(
        program.lower(lowering_platforms=(platform,)).as_text() for program in programs
    )
    assert "stablehlo.scatter" in module and "callback" not in module


@pytest.mark.parametrize("optimizer", ["adagrad", "sgd"])
def test_a_huge_learning_rate_is_an_error(shop, optimizer):
    with pytest.raises(rj.DivergenceError, match="learning_rate"):
        rj.fit(rj.BPR(learning_rate=1e6, optimizer=optimizer), shop[0])


@pytest.mark.parametrize(
    "settings",
    [
        {"dim": 0},
        {"dim": 1.5},
        {"epochs": -1},
        {"sampler": "uniforn"},
        {"sampler": rj.samplers.Uniform},
        {"init": "warm"},
        {"loss": 3},
        {"learning_rate": float("nan")},
        {"regularization": (1, 2)},
        {"per_user": 0},
        {"batch_size": "big"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(rj.RecjaxError, match=next(iter(settings))):
        rj.BPR(**settings)
