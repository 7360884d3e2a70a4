"""What the pairwise models share, and the scores of FM and BPRkNN."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import recjax as rj
from recjax.data.training_set import TrainingSet
from recjax.training import Params, steps
from tests.events import events

SMALL = TrainingSet(events([(0, 0), (0, 1), (0, 3), (1, 2), (1, 3), (2, 4)]))


def scored(config, data, queries, items):
    """Random weights, the same as they are served, and the scores that training sees."""
    learner, shapes, _ = config.setup(data)
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda s: rng.normal(size=s.shape).astype(s.dtype), shapes)
    scoring = learner.objective.scoring
    rows, inputs = scoring.read(jax.random.key(0), jnp.array(queries), jnp.array(items))
    vectors = {name: jax.tree.map(params.tables[name].__getitem__, r) for name, r in rows.items()}
    return params.tables, scoring.scores(vectors, inputs)


@pytest.mark.parametrize("factorized", [False, True])
def test_knn_sums_a_symmetric_matrix_over_the_other_likes(factorized):
    config = rj.BPRkNN(2, factorized=factorized, normalization=0)
    tables, found = scored(config, SMALL, [0, 1], [[1, 2], [3, 0]])
    if factorized:
        c = tables["item"] @ tables["item"].T
    else:
        c = np.triu(tables["pairs"].reshape(5, 5)) + np.triu(tables["pairs"].reshape(5, 5), 1).T
    expected = [[c[1, 0] + c[1, 3], c[2, 0] + c[2, 1] + c[2, 3]], [c[3, 2], c[0, 2] + c[0, 3]]]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_long_history_is_sampled_without_bias():
    data = TrainingSet(events([(0, item) for item in range(50)]))
    scoring = rj.BPRkNN(normalization=0).setup(data)[0].objective.scoring
    history, weights = scoring.history(jax.random.key(0), jnp.zeros(20_000, int), 8)
    np.testing.assert_allclose(np.bincount(history.ravel(), weights.ravel()) / 20_000, 1, atol=0.06)


def test_knn_is_factorized_where_the_square_would_be_large(shop):
    wide = TrainingSet(rj.read({"user": np.arange(10_001) % 9, "item": np.arange(10_001)}))
    assert rj.BPRkNN().setup(wide)[1].tables["item"].shape == (10_001, 64)
    assert rj.BPRkNN().setup(SMALL)[1].tables["pairs"].shape == (25, 1)
    train, test = shop
    found = rj.evaluate(rj.fit(rj.BPRkNN(16, factorized=True), train), test)["ndcg@10"]
    assert found > 1.3 * rj.evaluate(rj.fit(rj.Popular(), train), test)["ndcg@10"]


def test_fm_ranks_as_the_sum_over_all_pairs_of_features_does():
    log = [(user, item, "ab"[item % 2]) for user in range(4) for item in range(4)]
    features = {
        "user_features": {"user": range(4), "age": list("xxyy")},
        "item_features": {"item": range(4), "tags": ["p|q", "p", "q", "p|q"]},
    }
    data = TrainingSet(events(log, "place", context="place", **features))
    config = rj.FM(3, hidden_share=0)
    tables, found = scored(config, data, [3], [[0, 1, 2]])  # user 1 at b

    def terms(role, matrix, row):
        return list(matrix.toarray()[row, :, None] * tables[f"{role}_features"])

    asking = [tables["user_ids"][1], *terms("user", data.content("user").matrix, 1)]
    asking += terms("context", data.situations.content.matrix, 1)
    expected = []
    for item in range(3):
        own = np.array(
            [tables["item_ids"][item], *terms("item", data.content("item").matrix, item)]
        )
        pairs = itertools.combinations([*asking, *own[:, :3]], 2)
        expected.append(own[:, 3].sum() + sum(a @ b for a, b in pairs))
    np.testing.assert_allclose(np.diff(found[0]), np.diff(expected), atol=1e-4)
    served = config.embed(Params(tables, {}), "item", data.content("item")).vectors
    np.testing.assert_allclose(served[:3] @ [*sum(asking), 1], found[0], atol=1e-4)


@pytest.fixture(scope="module")
def cafe():
    """Items below 20 sell in the morning, the others in the evening."""
    rng = np.random.default_rng(0)
    log = [(u, i, 8 if i < 20 else 19) for u in range(200) for i in rng.permutation(40)[:10]]
    train, test = rj.split.random(events(log, "Hour", context="hour"))
    return rj.fit(rj.FM(8), train), train, test


def evening_share(lists):
    return (lists["item"] >= 20).groupby(lists["user"], dropna=False).mean().tolist()


def test_fm_recommends_for_the_context_that_it_is_given(cafe, tmp_path):
    cafe[0].save(tmp_path / "model")
    for model in (cafe[0], rj.load(tmp_path / "model")):
        assert evening_share(model.recommend([0, 1], 5, context={"hour": 8})) == [0, 0]
        assert evening_share(model.recommend([0, 1], 5, context={"HOUR": ["19", "8"]})) == [1, 0]
        by_id = pd.DataFrame({"user": ["1", "0", "7"], "hour": [19, 8, 8]})
        assert evening_share(model.recommend([0, 1], 5, context=by_id)) == [0, 1]
        assert evening_share(model.recommend_for([3, 25], 5, context={"hour": 19}))[0] > 0.7
        assert 0.2 < np.mean(evening_share(model.recommend())) < 0.8
        assert set(model.recommend("guest", context={"hour": 8})["source"]) == {"popular"}


def test_every_model_is_evaluated_in_each_context(cafe):
    model, train, test = cafe
    reports = {
        "fm": rj.evaluate(model, test),
        "bpr": rj.evaluate(rj.fit(rj.Popular(), train), test),
    }
    assert rj.compare(reports).table.loc["bpr", "high"] < -0.1
    first = test.to_pandas().query("user == 0")
    recalls = [
        part["item"].isin(model.recommend(0, context={"hour": hour})["item"]).mean()
        for hour, part in first.groupby("Hour")
    ]
    assert reports["fm"].by_user("recall@10")[0] == pytest.approx(np.mean(recalls))
    assert rj.evaluate(model, rj.read(test.to_pandas()))["hr@10"] > 0


def test_mistakes_in_a_context_are_named(cafe):
    model, train, _ = cafe
    for context, cause in [
        ({"huor": 8}, "Did you mean 'Hour'"),
        ({"hour": [8, 8, 8]}, "3 rows for 2 users"),
        ({"user": [0, 0], "hour": [8, 19]}, "one row for each user"),
    ]:
        with pytest.raises(rj.RecjaxError, match=cause):
            model.recommend([0, 1], context=context)
    with pytest.warns(UserWarning, match="no value that the model knows"):
        model.recommend(0, context={"hour": "noon"})
    with pytest.raises(rj.RecjaxError, match="Popular does not read context"):
        rj.fit(rj.Popular(), train).recommend(context={"hour": 8})
    with pytest.raises(rj.RecjaxError, match=r"has the context \['day'\]"):
        rj.evaluate(model, events([(0, 1, 2)], "day", context="day"))


@pytest.mark.parametrize("positives", [1, 2])
def test_user_by_user_order_goes_through_the_likes(positives):
    data = TrainingSet(events([(0, 0), (0, 1), (1, 1), (1, 2), (1, 3), (1, 4)]))
    config = rj.BPR(2, order="user", per_user=(positives, 1), activity=1, batch_size=2)
    learner, shapes, _ = config.setup(data)
    params, objective = jax.tree.map(lambda s: np.ones(s.shape, "f"), shapes), learner.objective
    steps = jnp.arange(6, dtype=jnp.uint32)
    rows = objective.draw(jax.random.key(0), params, objective.refresh(params), steps).rows
    assert rows["user"].ravel().repeat(positives).tolist() == [0, 0, 1, 1, 1, 1] * 2
    assert rows["item"][..., :positives].ravel().tolist() == [0, 1, 1, 2, 3, 4] * 2


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("hinge", (0.5 + 2) / 2),
        (lambda positive, negative: (negative - positive[:, None]).sum(-1), (-0.5 + 1) / 2),
        (lambda positive, negative, *, where: negative.sum(-1, where=where), (-0.5 + 1) / 3),
    ],
)
def test_a_loss_may_take_any_of_the_keywords(loss, expected):
    config = rj.BPR(1, loss=loss, regularization=0, per_user=(1, 3), hardness=0)
    vectors = {"user": jnp.ones((1, 1)), "item": jnp.array([[[0], [-0.5], [1], [9]]])}
    unseen = jnp.array([[True, True, False]])
    total, _ = config.setup(SMALL)[0].objective.loss(vectors, {}, (unseen, None), 0.0)
    assert total == pytest.approx(expected)


@pytest.mark.parametrize("sampler", ["uniform", "popularity", "geometric", "adaptive"])
@pytest.mark.parametrize("kind", [rj.FM, rj.BPRkNN])
def test_every_sampler_lowers_with_every_model_for_accelerators(shop, kind, sampler):
    learner, shapes, plan = kind(4, sampler=sampler).setup(TrainingSet(shop[0]))
    for program in steps.trace(learner, shapes, plan.steps):
        assert "callback" not in program.lower(lowering_platforms=("cuda", "tpu")).as_text()


def test_exact_adaptive_sampling_and_the_hinge_loss_learn(shop):
    train, test = shop
    found = rj.evaluate(rj.fit(rj.BPR(8, 20, "adaptive", "hinge", "random"), train), test)
    assert found["ndcg@10"] > 1.3 * rj.evaluate(rj.fit(rj.Popular(), train), test)["ndcg@10"]
