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
