import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

import recjax as rj
from recjax.data.training_set import TrainingSet
from tests.events import events

USERS = pd.DataFrame({"user": range(42), "camp": ["a", "b"] * 21})
ITEMS = pd.DataFrame({"item": range(32), "camp": ["a", "b"] * 16})


def rating(user, item):
    return 80 if user % 2 == item % 2 else 20


@pytest.fixture(scope="module")
def train():
    log = [(u, i, rating(u, i)) for u in range(40) for i in range(30) if (u + 2 * i) % 5]
    return events([*log, (0, 0, 0)], "rating", unrated=0, user_features=USERS, item_features=ITEMS)


@pytest.fixture(scope="module", params=["vector", "result"])
def model(request, train):
    config = rj.ACCM(8, 40, "squared_error", fusion=request.param, regularization=0.01)
    return rj.fit(config, train)


def test_it_predicts_ratings_of_warm_and_cold_pairs(model):
    pairs = [(0, 5), (2, 4), (40, 2), (40, 3), (1, 30), (1, 31), (41, 31), (41, 30)]
    found = model.predict(*zip(*pairs, strict=True))
    np.testing.assert_allclose(found, [rating(*pair) for pair in pairs], atol=15)
    assert 20 <= found.min() <= found.max() <= 80
    assert 30 < model.predict("nobody", "nothing") < 70


def test_lists_have_the_scores_of_predict_after_loading(model, tmp_path):
    model.save(tmp_path / "model")
    found = rj.load(tmp_path / "model").recommend(k=32, exclude_seen=False)
    expected = model.predict(found["user"], found["item"])
    np.testing.assert_allclose(found["score"].clip(20, 80), expected, 1e-4)


def test_rating_errors_pool_the_rated_events(model):
    log = [(0, 5, 30), (0, 5, 35), (0, 10, 90), (2, 4, 0), (40, 2, 60), (77, 99, 10)]
    report = rj.evaluate(model, events(log, "rating", like=model.rule))
    users, items, ratings = np.array([row for row in log if row[2]]).T
    errors = model.predict(users, items) - ratings
    assert report["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert report["mae"] == pytest.approx(np.abs(errors).mean())
    assert report.slice("cold")["mae"] == pytest.approx(np.abs(errors[3:]).mean())
    low, high = report.interval("rmse")
    assert low < report["rmse"] < high and "rmse" in str(report)


def test_the_lowest_error_wins_and_validation_uses_it(model, train):
    test = events([(0, 5, 20), (2, 4, 80), (4, 3, 20)], "rating", like=model.rule)
    config = dataclasses.replace(model.config, epochs=0)
    untrained = rj.fit(config, train, validation=test)
    reports = {"untrained": rj.evaluate(untrained, test), "trained": rj.evaluate(model, test)}
    assert untrained.history["validation"].item() == pytest.approx(-reports["untrained"]["rmse"])
    assert rj.compare(reports, "rmse").table.index[0] == "trained"


def first_steps(config, train, count):
    """The objective, and the batches of the first steps with the weights before each and after."""
    data = TrainingSet(train)
    learner, shapes, _ = config.setup(data)
    state = learner.init(config._start(data, learner.objective, shapes, 0))
    draw, step = jax.jit(learner.objective.draw), jax.jit(learner.step)
    batches = draw(jax.random.key(0), state.params, None, np.arange(count, dtype=np.uint32))
    weights = [state.params]
    for number in range(count):
        state = step(state, jax.tree.map(lambda x, n=number: x[n], batches), 0.5)[0]
        weights.append(state.params)
    return learner.objective, batches, weights


def test_a_cold_id_learns_nothing_from_its_row(train):
    config = rj.ACCM(4, loss="squared_error", cold_share=(0.6, 0.2), batch_size=30, auxiliary=1)
    _, batches, weights = first_steps(config, train, 50)
    cold = batches.inputs[1].cold
    assert [cold["user"].mean(), cold["item"].mean()] == pytest.approx([0.6, 0.2], abs=0.04)
    before, after = (params.tables["user_ids"] for params in weights[:2])
    warm = np.unique(batches.rows["user_ids"][0][~cold["user"][0]])
    assert np.flatnonzero((before != after).any(axis=1)).tolist() == warm.tolist()


def test_the_attention_set_takes_turns(train):
    config = rj.ACCM(4, cold_training="attention_set", cold_share=0.3)
    objective, _, weights = first_steps(config, train, 3)
    trees = [params.tables | params.dense for params in weights]
    for step in range(3):
        same = jax.tree.map(np.array_equal, trees[step], trees[step + 1])
        changed = {name for name in same if not jax.tree.all(same[name])}
        assert changed == ({"attention"} if step % 2 else set(same) - {"attention"})
    assert not trees[-1]["item_ids"][objective.sides.held["item"]].any()


def test_the_baselines_use_one_part(train):
    ids, content = (rj.fit(rj.ACCM(8, 0, fusion=part), train) for part in ("id", "content"))
    assert (len(ids.items), len(content.items)) == (30, 32)
    assert ids.id_weights("user").min() == 1 and content.id_weights("user").max() < 1e-9


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ({}, {}, "needs features.*item_features="),
        ({}, {"item_features": ITEMS, "feature_types": {"camp": "ignore"}}, "no usable"),
        ({"fusion": "result"}, {"item_features": ITEMS}, "no user features"),
        ({"loss": "squared_error"}, {"item_features": ITEMS}, "predicts ratings"),
        ({"fusion": "vectors"}, {}, "Did you mean 'vector'"),
        ({"cold_share": 1}, {}, "cold_share must be"),
        ({"loss": "softmax", "sampler": "uniform"}, {}, "Leave sampler out"),
    ],
)
def test_it_says_what_it_needs(settings, options, cause):
    with pytest.raises(rj.RecjaxError, match=cause):
        rj.fit(rj.ACCM(**settings), events([(1, 1), (1, 2)], **options))
