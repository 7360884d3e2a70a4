"""Lists with a share for the tail, and lists in files."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recjax as rj
from tests.events import events, with_scores


@given(st.permutations(range(10)), st.sets(st.integers(0, 9)), st.integers(1, 10))
def test_a_tail_share_equals_filling_the_places_one_by_one(scores, seen, tenths):
    model = with_scores([scores], [(0, item) for item in seen])
    left, expected = [item for item in np.argsort(scores)[::-1] if item not in seen], []
    while left and len(expected) < 6:
        # The items 0 and 1 are the head, since equal counts go by position.
        short = sum(item > 1 for item in expected) < (tenths * (len(expected) + 1) + 5) // 10
        expected.append(next((item for item in left if item > 1 or not short), left[0]))
        left.remove(expected[-1])
    assert model.recommend(0, 6, tail_share=tenths / 10)["item"].tolist() == expected


def test_evaluation_judges_the_lists_with_their_tail_share():
    model, test = with_scores([[9, 8, 7, 6, 5, 4, 3, 2, 1, 0]]), events([(0, 2)])
    reports = [rj.evaluate(model, test, 2, tail_share=share) for share in (0, 0.25, 0.5)]
    assert [(r["mrr@2"], r["tail_share@2"]) for r in reports] == [(0, 0), (0.5, 0.5), (1, 0.5)]
    with pytest.raises(rj.RecjaxError, match="from 0 to 1"):
        model.recommend(tail_share=2)


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.jsonl", "a.parquet"])
def test_parts_stream_to_the_same_rows(name, tmp_path, monkeypatch):
    monkeypatch.setattr(rj.recommender, "_PART", 3)
    model = rj.fit(
        rj.Popular(), events([(n, item) for n, item in enumerate(["x", 'a,"b"', "é\n"])])
    )
    users, path = [0, 1, 2, "guest"], tmp_path / name
    assert len(list(model.recommend_in_parts(users, 2))) == 3
    assert rj.write_lists(model.recommend_in_parts(users, 2), path) == 8
    back, expected = rj.read(path, rating=False).to_pandas(), model.recommend(users, 2)
    assert back["user"].tolist() == expected["user"].astype(str).tolist()
    assert back["item"].str.strip().tolist() == expected["item"].str.strip().tolist()


def test_a_failure_on_the_way_keeps_the_old_file(tmp_path):
    def parts():
        yield pd.DataFrame({"user": [1]})
        raise MemoryError

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(MemoryError):
        rj.write_lists(parts(), tmp_path / "a.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
