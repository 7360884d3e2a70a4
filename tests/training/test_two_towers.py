import dataclasses

import jax
import numpy as np
import pytest
import scipy.special

import recjax as rj
from recjax.data.training_set import TrainingSet
from recjax.models import pairwise
from recjax.training import steps
from tests.events import events

COUNTS = np.array([8, 4, 2, 2, 1])
BASE = {"dim": 4, "regularization": 0, "batch_size": 24}


@pytest.fixture(scope="module")
def bare():
    return events([(user, item) for item, count in enumerate(COUNTS) for user in range(count)])


def first_step(config, train, progress):
    """One step's loss, its draws, and the id tables, which are all that scores use at first."""
    data = TrainingSet(train)
    learner, shapes, _ = config.setup(data)
    objective = learner.objective
    params = config._start(data, objective, shapes, 0)

    @jax.jit
    def run(params):
        state = objective.refresh(params)
        batch = objective.draw(jax.random.key(1), params, state, np.zeros(1, np.uint32))
        batch = jax.tree.map(lambda x: x[0], batch)
        vectors = {name: params.tables[name][rows] for name, rows in batch.rows.items()}
        with jax.default_matmul_precision("highest"):
            return objective.loss(vectors, params.dense, batch.inputs, progress)[0], batch.inputs[0]

    loss, drawn = jax.tree.map(np.asarray, run(params))
    return loss, drawn, params.tables, np.asarray(objective.task.shares)


REBALANCED = np.array([0.5, 1, 1, 1, 1])


@pytest.mark.parametrize(
    ("config", "alpha", "second", "weights", "offsets"),
    [
        (rj.TwoTower(**BASE), 1, 1, 1, 0),
        (rj.TwoTower(logit_adjustment=2, **BASE), 1, 1, 1, 2 * np.log(COUNTS + 1)),
        (rj.TwoTower(class_balance=0.5, **BASE), 1, 1, 1 / (1 - 0.5**COUNTS), 0),
        (rj.TwoTower(second_stage=0.6, **BASE), 0, REBALANCED, 1, 0),
        (rj.CDN(gamma=2, **BASE), 15 / 16, REBALANCED, 1, 0),
        (rj.CDN(alpha=0.3, **BASE), 0.3, REBALANCED, 1, 0),
        (rj.CDN(gamma=1, branch="reversed", **BASE), 0.75, COUNTS**-2.0, 1, 0),
    ],
)
def test_the_loss_half_way_is_its_equation(bare, config, alpha, second, weights, offsets):
    loss, drawn, tables, shares = first_step(config, bare, 0.5)
    second, weights = second * np.ones(5), weights * np.ones(5)
    factors = (alpha + (1 - alpha) * second / (second @ shares)) * weights * 17 / (weights @ COUNTS)
    expected = 0
    for user, positives in zip(drawn.users, drawn.targets, strict=True):
        scores = tables["item_ids"] @ tables["user_ids"][user] + offsets
        for item in positives:
            rivals = scipy.special.logsumexp([scores[item], *scores[user >= COUNTS]])
            expected += factors[item] * (rivals - scores[item])
    assert loss == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("sampler", ["mixed", "popularity"])
def test_the_sampled_loss_estimates_the_full_one(bare, sampler):
    config = rj.TwoTower(**BASE | {"batch_size": 2048})
    full = first_step(config, bare, 0)[0]
    sampled = first_step(dataclasses.replace(config, sampler=sampler), bare, 0)[0]
    assert sampled == pytest.approx(full, 0.05)


def test_recency_draws_the_latest_likes_more_and_leaves_a_basket_alone():
    log = [("a", item, item) for item in range(40)] + [("b", item, 0) for item in range(5)]
    data = events(log[::-1], "time")
    drawn = pairwise.recent(TrainingSet(data).feedback.likes, TrainingSet(data), 0.5, 1)
    a, b = (np.bincount(part) for part in np.split(drawn.indices, drawn.indptr[1:2]))
    assert a[[39, 38, 37, 0]].tolist() == [21, 11, 6, 1] and len(set(b)) == 1


def test_without_features_it_trains_and_says_what_it_read(shop):
    train = dataclasses.replace(shop[0], user_features=None, item_features=None)
    model = rj.fit(rj.CDN(16, loss="sampled_softmax"), train)
    popular = rj.evaluate(rj.fit(rj.Popular(), train), shop[1])["ndcg@10"]
    assert rj.evaluate(model, shop[1])["ndcg@10"] > 1.2 * popular
    assert "items' ids alone" in str(model) and len(model.items) == train.num_items
    with pytest.raises(rj.RecjaxError, match="fitted without item_features"):
        model.add_items(shop[0].item_features)


def test_mixed_logits_with_deep_towers_learn(shop):
    configs = (rj.CDN(16, mixing="logits", layers=(32, 16)), rj.Popular())
    ours, popular = (rj.evaluate(rj.fit(c, shop[0]), shop[1])["ndcg@10"] for c in configs)
    assert ours > 1.2 * popular


@pytest.mark.parametrize("config", [rj.ACCM(loss="bpr"), rj.CDN(sampler="in_batch")])
def test_the_step_lowers_for_accelerators_and_never_calls_the_host(shop, config):
    learner, shapes, plan = config.setup(TrainingSet(shop[0]))
    text = steps.trace(learner, shapes, plan.steps)[1].lower(lowering_platforms=("cuda", "tpu"))
    assert "callback" not in text.as_text() and "stablehlo.scatter" in text.as_text()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"gamma": 0.5}, "at least 1"),
        ({"alpha": 2}, "alpha must be"),
        ({"alpha": 1, "mixing": "logits"}, "no second branch"),
        ({"layers": (0,)}, "layers must be"),
        ({"second_stage": 0.5}, "TwoTower's"),
        ({"batch_size": 2**18, "loss": "sampled_softmax"}, "Lower batch_size"),
    ],
)
def test_mistakes_are_named(bare, settings, cause):
    with pytest.raises(rj.RecjaxError, match=cause):
        rj.fit(rj.CDN(**settings), bare)


def test_a_partial_return_does_not_make_a_like_recent():
    log = {"user": 1, "item": [1, 2, 3, 1], "time": [1, 2, 3, 4], "weight": [2, 1, 1, -1]}
    data = TrainingSet(rj.read(log))
    # Twelve more copies are shared out as 1 : 2 : 4.
    assert np.bincount(pairwise.recent(data.feedback.likes, data, 0.8, 1).indices).tolist() == [
        3,
        4,
        8,
    ]
