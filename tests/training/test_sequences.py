"""What SASRec and PNFRec train on, and what they learn."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

import recjax as rj
from recjax.data.training_set import TrainingSet
from recjax.models.stream import Stream
from recjax.training import steps
from tests.events import chains, events

SMALL = {"dim": 16, "blocks": 1, "length": 8}
histories = st.lists(st.lists(st.integers(0, 7), min_size=2, max_size=9), min_size=1, max_size=4)


@settings(max_examples=6)
@given(histories)
def test_rows_hold_every_step_of_every_history_and_nothing_else(lists):
    data = events([(user, item) for user, items in enumerate(lists) for item in items], time="row")
    stream = Stream.of(TrainingSet(data).timeline, (data.num_users, data.num_items))

    @jax.jit
    def draw(stream):
        rows = stream.rows(jnp.arange(60, dtype=jnp.uint32), 4)
        return rows, stream.has_seen(rows, jnp.arange(data.num_items))

    rows, seen = jax.tree.map(np.asarray, draw(stream))
    ids, found = data.items.ids, set()
    for at in np.ndindex(rows.user.shape):
        history, place = lists[rows.user[at]], rows.place[at]
        assert [ids[rows.item[at]], ids[rows.target[at]]] == history[place : place + 2]
        assert set(ids[seen[at]]) == set(history[: place + 1])
        found.add((rows.user[at], place))
    assert len(found) == sum(len(items) - 1 for items in lists)


def test_the_loss_is_the_papers_sum_of_three():
    """Zero vectors make every score 0, so each loss is the logarithm of a count of candidates."""
    log = [("a", 0, 5), ("a", 1, 1), ("a", 2, 5), ("a", 3, 1), ("a", 4, 1), ("b", 5, 1)]
    data = TrainingSet(events(log, "rating", time="row"))
    learner, shapes, _ = rj.PNFRec(alpha=0.5, beta=0.1, batch_size=8, **SMALL).setup(data)
    params = jax.tree.map(lambda s: jnp.zeros(s.shape), shapes)
    batch = learner.objective.draw(jax.random.key(0), params, None, jnp.zeros(1, jnp.uint32))
    batch = jax.tree.map(lambda x: x[0], batch)
    vectors = jax.tree.map(lambda rows: jnp.zeros((*rows.shape, 16)), batch.rows)
    total, stats = jax.jit(learner.objective.loss)(vectors, params.dense, batch.inputs, 0.0)
    # There are six items, and a has three dislikes of its own.
    wanted = [np.log(6), np.log(6), np.log(1 + 3)]
    assert learner.objective.STATS == ("loss", "dislike_loss", "contrastive_loss")
    np.testing.assert_allclose(stats[:, 0], wanted, rtol=1e-5)
    assert total / 8 == pytest.approx(np.dot([1, 0.5, 0.1], wanted), rel=1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {"loss": "sampled_softmax", "negatives": 16, "heads": 2},
        {"loss": "bce", "negatives": 16, "tied": True, "init": "random", "epochs": 60},
    ],
    ids=str,
)
def test_other_settings_learn_the_order(changes):
    train, test = rj.split.leave_last_out(chains())
    assert rj.evaluate(rj.fit(rj.SASRec(**SMALL, **changes), train), test, 2)["hr@2"] > 0.9


def test_the_start_of_a_long_history_is_learned_too():
    lists = [[100, 101, 102, *np.random.default_rng(user).permutation(40)] for user in range(40)]
    data = events([(u, item) for u, items in enumerate(lists) for item in items], time="row")
    model = rj.fit(rj.SASRec(**SMALL), data)
    assert model.recommend_for([100], 1)["item"].item() == 101
    # The mask, unlike the query, covers all of a history.
    assert model.recommend().empty


def test_long_histories_teach_the_direction_although_seen_items_are_seldom_negatives():
    data = events([(user, (user + t) % 60) for user in range(120) for t in range(40)], time="row")
    config = rj.SASRec(**SMALL)
    assert config.setup(TrainingSet(data))[0].objective.skip_seen
    jumps = events([(1000 + i, item) for i in range(60) for item in ((i + 30) % 60, i)], time="row")
    found = rj.fit(config, data).recommend_for(jumps, 1)
    assert (found["item"] == (found["user"] - 999) % 60).mean() > 0.9


def test_where_items_repeat_the_model_learns_whether_they_do():
    """Users alternate between two items, so the next is seen but is never the last one."""
    log = [(user, user % 10 * 2 + t % 2) for user in range(100) for t in range(7 + user % 3)]
    train, test = rj.split.leave_last_out(events(log, time="row"))
    model = rj.fit(rj.SASRec(**SMALL), train)
    assert rj.evaluate(model, test, 1, exclude_seen=False)["hr@1"] > 0.95
    assert rj.evaluate(model, test, 1).counts["masked_repeats"] == 100


def test_the_contrastive_loss_pushes_down_what_users_like_you_dislike():
    """Nobody likes items 30 to 39, and only the contrastive loss knows that 30-34 are disliked."""
    rng = np.random.default_rng(0)
    log = [(user, item, 5) for user in range(100) for item in rng.permutation(30)[:6]]
    log += [(user, 30 + user % 5, 1) for user in range(100)] + [(100, i, 1) for i in range(35, 40)]
    data = events(log, "rating", time="row")

    def gap(beta):
        model = rj.fit(rj.PNFRec(alpha=0, beta=beta, **SMALL), data)
        scores = scipy.special.log_softmax(model.predict(0, range(40)))
        return scores[35:].mean() - scores[30:35].mean()

    assert gap(1.0) > gap(1e-9) + 0.5


def test_likes_meet_their_users_dislikes_where_those_are_many():
    log = [(user, item, 5 if item % 5 == 0 else 1) for user in range(50) for item in range(20)]
    objective = rj.PNFRec().setup(TrainingSet(events(log, "rating", time="row")))[0].objective
    rows = objective.tasks["main"].stream.rows(jnp.arange(20, dtype=jnp.uint32), objective.length)
    items, where = objective.contrast.dislikes.around(rows)
    assert (items % 5 != 0).all() and where.sum(axis=-1).max() == 16
    assert where.any(axis=-1).mean() > 0.95


def test_the_variants_are_settings():
    log = [("a", item, rating) for item, rating in enumerate([5, 1, 5, 1, 5])]
    data = TrainingSet(events(log, "rating", time="row"))

    def parts(config):
        learner, shapes, _ = config.setup(data)
        tables = sum("positions" in weights for weights in shapes.dense.values())
        return learner.objective.STATS[1:], tables, len(learner.objective.tasks["main"].stream.user)

    liked, everything = 2, 4
    both = ("dislike_loss", "contrastive_loss")
    assert parts(rj.PNFRec()) == (both, 1, liked)
    assert parts(rj.PNFRec(positions="separate")) == (both, 2, liked)
    assert parts(rj.PNFRec(beta=0)) == (both[:1], 1, liked)
    assert parts(rj.PNFRec(alpha=0)) == (both[1:], 1, liked)
    assert parts(rj.SASRec()) == ((), 1, liked)
    assert parts(rj.SASRec(events="all")) == ((), 1, everything)
    assert parts(rj.SASRec(events="all_in_training", beta=1)) == (both[1:], 1, everything)


@pytest.mark.parametrize(
    ("config", "options", "cause"),
    [
        (rj.SASRec(), {}, 'SASRec needs times.*time="row"'),
        (rj.PNFRec(), {}, "PNFRec needs times"),
        (rj.PNFRec(), {"time": "row", "rating": False}, "no ratings.*rating=.*SASRec"),
        (rj.PNFRec(), {"time": "row", "like": 2}, "has none.*below 2.*higher like="),
        (rj.SASRec(beta=1), {"time": "row", "like": 2}, "beta"),
    ],
)
def test_unsuited_data_is_named(config, options, cause):
    with pytest.raises(rj.UnsuitedDataError, match=cause):
        rj.fit(config, events([("a", "x", 5), ("a", "y", 2)], "rating", **options))


@pytest.mark.parametrize(
    "changes",
    [
        {"heads": 3},
        {"length": 0},
        {"dropout": 1},
        {"dropout": (0.1, 0.1, 0.1)},
        {"loss": "ce"},
        {"negatives": 5, "loss": "softmax"},
        {"tied": "false"},
        {"alpha": -1},
        {"positions": "both"},
        {"events": "all"},
        {"temperature": 0},
    ],
    ids=str,
)
def test_a_wrong_setting_is_named(changes):
    with pytest.raises(rj.RecjaxError, match=next(iter(changes))):
        rj.PNFRec(**changes)


def test_a_step_that_would_not_fit_is_refused():
    with pytest.raises(rj.RecjaxError, match="Lower batch_size"):
        rj.fit(rj.SASRec(batch_size=2**16, negatives=2**15), chains())


def test_new_rates_weights_and_seeds_compile_nothing_and_a_huge_rate_is_named(shop, compilations):
    config = rj.PNFRec(epochs=1, **SMALL)
    first = rj.fit(config, shop[0])
    changes = {"epochs": 2, "learning_rate": 0.01, "dropout": 0.0, "alpha": 1, "beta": 0.1}
    with compilations() as compiled:
        rj.fit(dataclasses.replace(config, **changes), shop[0], seed=3)
    assert not compiled
    assert not rj.fit(config, shop[0], seed=1).recommend().equals(first.recommend())
    with pytest.raises(rj.DivergenceError, match="learning_rate"):
        rj.fit(dataclasses.replace(config, learning_rate=1e6), shop[0])


def test_a_step_needs_no_memory_that_grows_with_the_catalogue(shop):
    learner, shapes, plan = rj.PNFRec(**SMALL).setup(TrainingSet(shop[0]))
    large = dict.fromkeys(shapes.tables, jax.ShapeDtypeStruct((4_000_000, 16), np.float32))
    traced = steps.trace(learner, shapes._replace(tables=large), plan.steps)[1]
    assert steps.compiled(traced.lower()).memory_analysis().temp_size_in_bytes < 4e6 * 16 * 4 / 10
    for platform in ("cuda", "tpu"):
        assert "dot_general" in traced.lower(lowering_platforms=(platform,)).as_text()


def test_a_chosen_precision_reaches_training_and_not_ranking(shop):
    learner, shapes, plan = rj.SASRec(**SMALL).setup(TrainingSet(shop[0]))
    with jax.default_matmul_precision("BF16_BF16_F32"):
        training = steps.trace(learner, shapes, plan.steps)[1]
        ranking = jax.jit(rj.scorers.dot_all).trace(np.ones((2, 3)), np.ones((3, 4)))
    texts = [p.lower(lowering_platforms=("cuda",)).as_text() for p in (training, ranking)]
    assert ["bf16" in text for text in texts] == [True, False] and "HIGHEST" in texts[1]
