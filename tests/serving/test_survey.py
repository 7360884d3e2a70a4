import dataclasses
import html.parser
import itertools
import shlex

import numpy as np
import pytest

import recjax as rj
from recjax.cli.main import main
from recjax.evaluation import holdout, surveying
from tests.events import chains, events

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def orders():
    """Baskets of three. A user mostly buys from one aisle of twenty items, and often again."""
    rng = np.random.default_rng(0)
    user = rng.integers(300, size=2000).repeat(3)
    item = np.where(rng.random(6000) < 0.8, user % 10, rng.integers(10, size=6000)) * 20
    item += rng.integers(20, size=6000)
    columns = {"user": [f"<b>{n}" for n in user], "item": item, "time": np.arange(6000) // 3}
    return rj.read(columns | {"description": [f"{HOSTILE} {n}" for n in item]})


@dataclasses.dataclass(frozen=True)
class Broken(rj.Popular):
    def fit(self, data, **_):
        raise MemoryError("too big")


def test_the_split_suits_the_log(orders):
    train, test, _ = holdout.held_out(orders, 0)
    assert train.time.max() < test.time.min() and len(test) == 600
    visits = events([(n // 4, n % 7, n) for n in range(400)], "time")
    assert "did last" in holdout.held_out(visits, 0).description
    assert "random" in holdout.held_out(dataclasses.replace(chains(), time=None), 0).description


def test_a_survey_has_the_rules_both_views_and_survives_a_failure(orders, tmp_path):
    survey = rj.survey(orders, {"broken": Broken(), "wrmf": rj.WRMF(dim=8)})
    assert list(survey.runs) == ["popular", "recentlypopular", "buyagain", "wrmf"]
    assert "MemoryError: too big" in survey.left_out["broken"]
    assert survey.winner("new items") == "wrmf" and "wrmf beats recentlypopular" in str(survey)
    train, test = rj.split.by_time(orders, 0.1)
    expected = rj.evaluate(rj.fit(rj.BuyAgain(), train), test, exclude_seen=False)["ndcg@10"]
    assert survey.table("repeats allowed").at["buyagain", "ndcg@10"] == expected
    assert "--model=wrmf --set=dim=8" in survey.commands("new items")[0]

    survey.save(tmp_path / "report.html")
    tags, texts, parser = [], [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "b", "link", "a"} & {tag for tag, _ in tags}
    assert HOSTILE in "".join(texts) and "<b>" in "".join(texts)
    assert [found["src"][:5] for tag, found in tags if tag == "img"] == ["data:"] * 4


def test_models_are_left_out_once_the_time_is_spent(orders, monkeypatch):
    clock = type("Clock", (), {"perf_counter": itertools.count(step=100).__next__})
    monkeypatch.setattr(surveying, "time", clock)
    survey = rj.survey(orders, ["BPR"], minutes=1)
    assert tuple(survey.runs) == survey.rules and "no time left" in survey.left_out["bpr"]


def test_the_printed_lines_give_a_model_and_lists(orders, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    orders.to_pandas().rename(columns={"user": "who; else"}).to_csv("my $shop.csv", index=False)
    (tmp_path / "report.html").write_text("mine")
    assert not main(["compare", "--data=my $shop.csv", "--user=who; else", "--models=ease"])
    assert (tmp_path / "report.html").read_text() == "mine" and (
        tmp_path / "report-2.html"
    ).exists()
    for line in capsys.readouterr().out.splitlines()[-2:]:
        assert not main(shlex.split(line)[1:])
    assert (
        len((tmp_path / "recommendations.csv").read_text().splitlines())
        == 1 + 10 * orders.num_users
    )


def test_a_log_of_repeats_alone_has_no_view_of_new_items():
    log = events([(n % 40, n % 40 % 7, n) for n in range(400)], "time")
    survey = rj.survey(log, ["popular"])
    assert list(survey.views) == ["repeats allowed"] and survey.winner() == "buyagain"
    assert rj.tune(rj.BuyAgain(), log, trials=2).score == 1
    with pytest.raises(rj.RecjaxError, match="no new like"):
        rj.tune(rj.EASE(), log)
