import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp

import recjax as rj
from experiments.benchmarks import arena, summary, tuning


def test_the_scorer_skips_users_without_targets_and_empty_places():
    test = sp.csr_array([[0, 1, 1], [0, 0, 0], [0, 0, 1]])
    scores = arena.scores(np.array([[0, 1], [0, 1], [0, -1]]), test, np.array([3, 0, 1]))
    assert scores == pytest.approx({"ndcg": 0.3869 / 2, "hr": 0.5, "precision": 0.25}, abs=1e-4)


def test_tuning_climbs_to_the_best_point():
    class Bowl:
        def run(self, system, settings):
            return {"ndcg": 1 / (1 + abs(settings["l2"] - 200) + abs(settings["alpha"] - 2))}

    assert tuning.tune("implicit ALS", Bowl()) == {"epochs": 6, "alpha": 2, "l2": 200}


def test_a_peer_is_reached_only_by_training_that_has_passed_its_start():
    points = [
        (summary.WARM, 0, 0.32, 0.1),
        (summary.WARM, 1, 0.31, 1.0),
        (summary.WARM, 2, 0.33, 2.0),
        (summary.RANDOM, 2, 0.29, 2.0),
        ("Cornac BPR", 100, 0.30, 8.0),
    ]
    runs = [dict(zip(("system", "epochs", "ndcg", "seconds"), p, strict=True)) for p in points]
    tables = summary.summary(runs, 1000)
    assert "| recjax BPR | Cornac BPR | 2 | 2.00 | 0.25 |" in tables
    assert "| recjax BPR, random start | Cornac BPR | never |" in tables


def test_the_command_runs_and_scores_as_the_library_does(tmp_path):
    frame = rj.datasets.synthetic(100, 60, 3000).to_pandas()[["user", "item"]].drop_duplicates()
    frame.to_csv(tmp_path / "shop.csv", index=False)
    options = [f"--datasets={tmp_path}/shop.csv", f"--out={tmp_path}", "--peers=", "--repeats=1"]
    command = [sys.executable, "-m", "experiments.benchmarks.run", *options, "--epochs="]
    subprocess.run(command, cwd=arena.ROOT, check=True)
    assert (tmp_path / "quality.png").read_bytes().startswith(b"\x89PNG")
    start = json.loads((tmp_path / "shop.csv.json").read_text())["runs"][0]
    train, test = rj.split.random(rj.k_core(rj.read(frame), 5))
    expected = rj.evaluate(rj.fit(rj.BPR(epochs=0), train), test)["ndcg@10"]
    assert start["ndcg"] == pytest.approx(expected, abs=2e-3)
