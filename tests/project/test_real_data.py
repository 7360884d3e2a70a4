"""Counts from the data sets' own descriptions, and the quality that the defaults promise."""

import dataclasses

import pytest

import recjax as rj
from experiments.benchmarks.sequences import next_item_split


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("ml-100k", (100_000, 943, 1_682)),
        ("ml-1m", (1_000_209, 6_040, 3_706)),
        ("ml-latest-small", (100_836, 610, 9_724)),
        ("amazon-beauty", (198_502, 22_363, 12_101)),
        ("amazon-toys", (167_597, 19_412, 11_924)),
        ("gowalla", (1_027_370, 29_858, 40_981)),
        ("bookcrossing", (1_149_778, 105_283, 340_547)),
    ],
)
def test_named_sets(data_root, name, counts):
    data = rj.datasets.load(name, data_root)
    assert (len(data), data.num_users, data.num_items) == counts


@pytest.mark.parametrize(
    ("name", "sizes", "k", "least"),
    [
        ("ml-1m", (5_949, 2_810, 116_671), 10, 0.32),
        ("gowalla", (29_858, 40_981, 217_242), 20, 0.13),
    ],
)
def test_default_bpr_is_good_and_improves_on_its_start(data_root, name, sizes, k, least):
    train, test = rj.datasets.load_split(name, data_root)
    assert (train.num_users, train.num_items, len(test)) == sizes
    start, trained = (
        rj.evaluate(rj.fit(config, train), test, k)[f"ndcg@{k}"]
        for config in (rj.BPR(epochs=0), rj.BPR())
    )
    assert trained >= max(least, start + 0.01)


def test_a_short_sasrec_passes_the_published_bert4rec(data_root):
    train, test = next_item_split("ml-1m")
    assert len(train) + len(test) == 999_611
    assert rj.evaluate(rj.fit(rj.SASRec(64, epochs=3), train), test)["ndcg@10"] > 0.154


def test_default_accm_ranks_new_films_far_above_chance(data_root):
    likes = rj.datasets.load("ml-1m", data_root).likes()
    train, test = rj.split.cold_items(likes, 600 / likes.num_items)
    report = rj.evaluate(rj.fit(rj.ACCM(), train), test, allow=test.items.ids)
    assert report["precision@10"] > 6 * len(test) / test.num_users / 600


def test_default_cdn_passes_its_published_figures(data_root):
    data = dataclasses.replace(rj.datasets.load("ml-1m", data_root), rating=None, rule=None)
    train, test = rj.split.leave_last_out(data, ties="row")
    report = rj.evaluate(rj.fit(rj.CDN(), train), test, 50)
    assert report["hr@50"] > 0.2675 and report.slice("tail")["hr@50"] > 0.1151


@pytest.mark.parametrize(
    ("name", "user", "item", "users", "items"),
    [
        ("book-ratings.csv", "UserID", "ISBN", 17_793, range(106_900, 106_956)),
        ("item-views.csv", "session_id", "item_id", 2_986, [7_139]),
        ("retail.csv", "CustomerID", "StockCode", 323, range(1_500, 2_016)),
        ("retail.xlsx", "CustomerID", "StockCode", 1_259, range(2_500, 2_986)),
    ],
)
def test_untidy_files_read_with_their_columns_named(data_root, name, user, item, users, items):
    data = rj.read(f"{data_root}/untidy/{name}", user=user, item=item)
    assert data.num_users == users and data.num_items in items


def test_timely_beats_a_shops_rules_with_whole_baskets_held_out(data_root):
    data = rj.read(f"{data_root}/online-retail/online_retail.csv.gz", context="InvoiceNo")
    survey = rj.survey(data, ["timely"], minutes=30)
    assert not set(survey.parts.train.context["InvoiceNo"]) & set(
        survey.parts.test.context["InvoiceNo"]
    )
    assert [survey.winner(view) for view in survey.views] == ["timely", "timely"]
