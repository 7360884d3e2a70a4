"""Checkpoints, time limits, and fits that go on from a model."""

import itertools
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import recjax as rj
from recjax.data.joining import joined
from recjax.training import checkpoints, progress
from tests.events import events, rows


@pytest.mark.parametrize("config", [rj.BPR(epochs=30), rj.SASRec(epochs=5), rj.WRMF()], ids=repr)
def test_an_interrupted_fit_resumes_to_the_same_result(config, shop, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_OVERHEAD", np.inf)
    options, epochs = {"validation": shop[1], "seed": 3}, []

    def interrupt(model):
        if model.history["epoch"].item() > 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rj.fit(config, shop[0], checkpoints=tmp_path, watch=interrupt, **options)
    monkeypatch.undo()
    watch = {"watch": lambda model: epochs.append(model.history["epoch"].item())}
    resumed = rj.fit(config, shop[0], checkpoints=tmp_path, **watch, **options)
    whole = rj.fit(config, shop[0], **options)
    assert min(epochs) > 2 and resumed.recommend().equals(whole.recommend())
    assert resumed.history.drop(columns="seconds").equals(whole.history.drop(columns="seconds"))
    with pytest.raises(rj.RecjaxError, match="another fit"):
        rj.fit(config, shop[0], checkpoints=tmp_path)


def test_a_killed_process_resumes(shop, tmp_path):
    program = """
import os, sys, recjax as rj
train = rj.split.random(rj.datasets.synthetic(400, 400, 12_000))[0]
kill = lambda model: model.history["epoch"].item() > 10 and os.kill(os.getpid(), 9) or None
rj.fit(rj.BPR(), train, checkpoints=sys.argv[1], watch=kill)
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -signal.SIGKILL
    assert list(tmp_path.glob("recjax_epoch_*"))
    resumed = rj.fit(rj.BPR(), shop[0], checkpoints=tmp_path)
    assert resumed.recommend().equals(rj.fit(rj.BPR(), shop[0]).recommend())


def test_a_time_limit_compresses_the_schedule(shop, monkeypatch):
    clock = type("Clock", (), {"perf_counter": itertools.count().__next__})
    for module in (progress, rj.fitting):
        monkeypatch.setattr(module, "time", clock)
    history = rj.fit(rj.BPR(), shop[0], seconds=41).history
    assert 17 < history["epoch"].iloc[-1] < 23 and set(history["planned"]) == {100}
    unhurried = rj.fit(rj.BPR(), shop[0], seconds=1e6)
    assert unhurried.recommend().equals(rj.fit(rj.BPR(), shop[0]).recommend())


def test_joined_logs_keep_a_resent_event_once():
    earlier = events([(1, 7, 10), (1, 7, 10), (2, 8, 11)], "time")
    later = events([("1", "7", 10), ("new", "8", 5)], "time")
    assert rows(joined([earlier, later])) == [(1, 7, 10), (2, 8, 11), (1, 7, 10), ("new", 8, 5)]
    by_row = joined([events([(1, 7), (2, 8)], time="row"), events([(2, 9), (2, 7)], time="row")])
    assert by_row.time.tolist() == [0, 1, 2, 3]


def test_a_closed_form_that_goes_on_equals_one_fit_on_everything(shop, tmp_path):
    frame = pd.concat([part.to_pandas() for part in shop])
    rj.fit(rj.Timely(), shop[0]).save(tmp_path / "model")
    continued = rj.fit(rj.Timely(), shop[1], start=rj.load(tmp_path / "model"))
    whole = rj.fit(rj.Timely(), rj.read(frame, like=4))
    pairs = (frame["user"], frame["item"].to_numpy()[::-1])
    np.testing.assert_allclose(continued.predict(*pairs), whole.predict(*pairs), atol=1e-4)


def test_going_on_starts_from_the_trained_weights(shop):
    model, new = rj.fit(rj.BPR(), shop[0]), events([("guest", 1), ("guest", "novelty")])
    same = rj.fit(rj.BPR(epochs=0), new, start=model)
    pairs = (shop[0].users.ids[:300], shop[0].items.ids[:300])
    np.testing.assert_array_equal(same.predict(*pairs), model.predict(*pairs))
    for config, cause in [(rj.BPR(dim=8), "other shapes"), (rj.WRMF(), "cannot go on")]:
        with pytest.raises(rj.RecjaxError, match=cause):
            rj.fit(config, new, start=model)


def test_context_survives_saving_and_going_on(tmp_path):
    log = [
        (user, 2 * (user % 5) + night, ["day", "night"][night])
        for user in range(200)
        for night in (0, 1)
    ]
    rj.fit(rj.FM(), events(log, "when", context="when")).save(tmp_path / "model")
    start = rj.load(tmp_path / "model")
    model = rj.fit(rj.FM(epochs=0), events([(0, 3)]), start=start)
    assert model.log[0].context["when"].fillna("none").tolist() == ["day", "night"] * 200 + ["none"]
    asked = {"exclude_seen": False, "context": {"when": "night"}}
    assert model.recommend(**asked).equals(start.recommend(**asked))


@pytest.mark.parametrize("first", [{"action": "view"}, {"rating": [5, 1, 4]}])
def test_later_event_types_keep_their_meaning(first, tmp_path):
    model = rj.fit(rj.EASE(), rj.read({"user": [1, 1, 2], "item": [1, 3, 2], **first}))
    later = rj.read({"user": [7, 8], "item": [1, 2], "action": ["skip", "buy"]})
    assert model.recommend_for(later, 1)["source"].tolist() == ["popular", "model"]
    model.with_history(later).save(tmp_path / "model")
    for start, new in ((model, later), (rj.load(tmp_path / "model"), events([(1, 1)]))):
        assert rj.fit(rj.EASE(), new, start=start).popularity[:2].tolist() == [1, 2]


def test_validation_events_that_are_passed_again_are_not_trained_on(shop):
    model = rj.fit(rj.WRMF(), shop[0], validation=shop[1])
    again = rj.fit(rj.WRMF(), events([("guest", 1)]), start=model, validation=shop[1])
    assert again.history["validation"].min() > 0.8 * model.history["validation"].max()


def test_without_times_only_the_whole_log_counts_as_resent():
    log = events([(1, 1), (2, 2)])
    assert len(joined([log, events([(1, 1)])])) == 3 and len(joined([log, log])) == 2
    dated = events([(1, 1, pd.Timestamp("2024-01-01"))], "time")
    assert joined([dated, events([(3, 1)])]).clock == "dates"
