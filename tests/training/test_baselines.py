"""The closed-form models against their definitions, written out with dense matrices."""

import hypothesis
import hypothesis.extra.numpy as arrays
import hypothesis.strategies as st
import numpy as np
import pytest
import scipy.sparse as sp

import recjax as rj
from recjax import sparse_ranking
from tests.events import events

LIKES = np.random.default_rng(0).random((60, 25)) < np.linspace(0.1, 0.6, 25)
DATA = rj.read(sp.csr_array(LIKES))


def scores(model):
    users, items = np.indices((len(model.users), len(model.items)))
    return model.predict(users.ravel(), items.ravel()).reshape(users.shape)


@pytest.mark.parametrize(("neighbours", "shrinkage"), [(25, 0), (3, 2.0)])
def test_item_knn_sums_the_cosines_of_each_likes_neighbours(neighbours, shrinkage):
    common = LIKES.T @ LIKES.astype(float)
    cosines = common / (np.sqrt(np.outer(common.diagonal(), common.diagonal())) + shrinkage)
    np.fill_diagonal(cosines, 0)
    far = np.argsort(-cosines.round(6), axis=1, kind="stable")[:, neighbours:]
    np.put_along_axis(cosines, far, 0, axis=1)
    model = rj.fit(rj.ItemKNN(neighbours, shrinkage), DATA)
    np.testing.assert_allclose(scores(model), LIKES @ cosines, atol=1e-5)


def test_item_knn_goes_on_by_popularity_where_the_neighbours_end():
    log = [(0, "a"), (1, "a"), (1, "b"), (2, "c"), (3, "d"), (4, "d")]
    model = rj.fit(rj.ItemKNN(), events(log))
    assert model.recommend(0)["item"].tolist() == ["b", "d", "c"]
    assert model.recommend(0, deny=["b", "d"])["item"].tolist() == ["c"]


@pytest.mark.parametrize("num_items", [300, 20_000])
def test_sparse_lists_are_those_of_the_whole_catalogue(num_items):
    model = rj.fit(rj.ItemKNN(5), rj.datasets.synthetic(500, num_items, 4000))
    allowed = model.items.ids[::2]
    for user, found in model.recommend(range(1, 9), 12, allow=allowed).groupby("user"):
        left = allowed.difference(model.items.ids[model.seen[model.users.rows(user)].indices])
        np.testing.assert_allclose(found["score"], -np.sort(-model.predict(user, left))[:12], 1e-5)


@hypothesis.given(
    arrays.arrays("f", (3, 600), elements=st.sampled_from([-np.inf, 0, 0.5, 1, 2])),
    st.integers(1, 9),
    st.sampled_from([np.asarray, sp.csr_array]),
)
def test_sparse_top_k_is_a_stable_sort_of_the_entries_above_zero(matrix, k, kind):
    values, items = sparse_ranking.top_k(kind(matrix), k)
    order = np.argsort(-matrix, axis=1, kind="stable")[:, :k]
    best = np.take_along_axis(matrix, order, axis=1)
    np.testing.assert_array_equal(items, np.where(best > 0, order, -1))
    np.testing.assert_array_equal(values, np.where(best > 0, best, -np.inf))


def test_ease_is_a_ridge_regression_of_each_item_on_the_others(monkeypatch):
    monkeypatch.setattr(rj.models.ease, "_BLOCK", 7)
    expected = np.empty(LIKES.shape)
    for item in range(25):
        others = np.delete(LIKES, item, axis=1).astype(float)
        weights = np.linalg.solve(others.T @ others + 3 * np.eye(24), others.T @ LIKES[:, item])
        expected[:, item] = others @ weights
    np.testing.assert_allclose(scores(rj.fit(rj.EASE(3), DATA)), expected, atol=1e-5)


@pytest.mark.parametrize("config", [rj.EASE(), rj.BPRkNN(factorized=False)])
def test_a_catalogue_too_large_for_a_square_is_refused(config):
    data = rj.read({"user": np.arange(200_000) % 50, "item": np.arange(200_000)})
    with pytest.raises(rj.UnsuitedDataError, match=r"at most 30,000 items.*200,000.*149.0 GiB"):
        rj.fit(config, data)


@pytest.mark.parametrize("dim", [3, 20, 40])
def test_svd_is_the_best_approximation_of_its_rank(dim):
    left, values, right = np.linalg.svd(LIKES, full_matrices=False)
    expected = left[:, :dim] * values[:dim] @ right[:dim]
    np.testing.assert_allclose(scores(rj.fit(rj.SVD(dim), DATA)), expected, atol=1e-3)


def test_wrmf_ends_where_its_objective_is_flat():
    weights = LIKES * np.random.default_rng(1).choice([1, 2, 2, 2, 6], LIKES.shape)
    model = rj.fit(rj.WRMF(4, 200, alpha=3, regularization=2), rj.read(sp.csr_array(weights)))
    users, items = model.params.tables["user"], model.params.tables["item"]
    errors = (1 + 3 * np.log2(1 + weights / 2)) * (users @ items.T - LIKES)
    assert np.abs(users).max() > 0.3
    np.testing.assert_allclose(errors @ items + 2 * users, 0, atol=5e-3)
    np.testing.assert_allclose(errors.T @ users + 2 * items, 0, atol=5e-3)


def test_wrmf_solves_rows_of_any_length_in_many_blocks():
    likes = np.random.default_rng(2).random((5000, 30)) < np.geomspace(0.002, 0.9, 30)
    likes = likes[likes.any(axis=1)]
    model = rj.fit(rj.WRMF(2, 60, alpha=1, regularization=5), rj.read(sp.csr_array(likes)))
    users, items = model.params.tables["user"], model.params.tables["item"]
    errors = (1 + likes) * (users @ items.T - likes)
    np.testing.assert_allclose(errors @ items + 5 * users, 0, atol=1e-2)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (rj.ItemKNN, {"neighbours": 0}),
        (rj.ItemKNN, {"shrinkage": -1}),
        (rj.EASE, {"regularization": 0}),
        (rj.SVD, {"dim": 0}),
        (rj.WRMF, {"alpha": "high"}),
        (rj.BPRkNN, {"factorized": "yes"}),
        (rj.FM, {"hidden_share": 1}),
        (rj.BPR, {"order": "item"}),
    ],
)
def test_bad_settings_are_named(kind, settings):
    with pytest.raises(rj.RecjaxError, match=next(iter(settings))):
        kind(**settings)
