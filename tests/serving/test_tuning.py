import pytest

import recjax as rj


def test_a_search_improves_on_a_poor_start_and_reports_what_it_ran(shop):
    space = {"neighbours": (20, 200)}
    found = rj.tune(rj.ItemKNN(neighbours=1, shrinkage=3), *shop, trials=4, space=space)
    assert found.config.neighbours >= 20 and found.config.shrinkage == 3
    scores = [
        rj.evaluate(rj.fit(c, shop[0]), shop[1])["ndcg@10"]
        for c in (rj.ItemKNN(1, 3), found.config)
    ]
    assert [found.trials["score"][0], found.score] == scores and scores[1] > scores[0]


def test_rates_compile_nothing_and_poor_trials_are_pruned(shop, compilations):
    space = {"learning_rate": (0.01, 3.0), "regularization": (0.001, 1.0)}
    rj.tune(rj.BPR(epochs=8), *shop, trials=1, space=space)
    with compilations() as compiled:
        found = rj.tune(rj.BPR(epochs=8), *shop, trials=12, space=space)
    assert not compiled and {"pruned", "complete"} <= set(found.trials["state"])


def test_a_study_resumes_and_refuses_other_searches_and_files(shop, tmp_path):
    lines, study = [], tmp_path / "study"
    first = rj.tune(rj.EASE(), shop[0], trials=3, study=study)
    study.write_text(study.read_text() + '{"op_code": 4, "torn')
    second = rj.tune(rj.EASE(), shop[0], trials=5, study=study, tell=lines.append)
    assert (
        second.trials.head(3).equals(first.trials)
        and second.trials["regularization"].nunique() == 4
    )
    assert [line[:7] for line in lines[1:]] == ["Trial 4", "Trial 5"]
    with pytest.raises(rj.RecjaxError, match="another search"):
        rj.tune(rj.EASE(), shop[1], study=study)
    study.write_text("user,item")
    with pytest.raises(rj.RecjaxError, match="not a study"):
        rj.tune(rj.EASE(), shop[0], study=study)


def test_only_the_first_trial_outlasts_the_time(shop):
    assert len(rj.tune(rj.EASE(), *shop, minutes=1e-9).trials) == 1


@pytest.mark.parametrize(
    "kind", [kind for kind in rj.models.MODELS.values() if kind is not rj.Popular]
)
def test_both_ends_of_every_space_are_valid(kind):
    assert rj.evaluation.tuning._space(kind(), None) == kind.SPACE


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"space": {"regularisation": (1, 2)}}, "Did you mean 'regularization'"),
        ({"space": {"regularization": (2, 1)}}, "rising pair"),
        ({"space": {}}, "no setting left"),
        ({"metric": "ndgc@10"}, "Did you mean 'ndcg@10'"),
    ],
)
def test_mistakes_are_named(shop, options, cause):
    with pytest.raises(rj.RecjaxError, match=cause):
        rj.tune(rj.EASE(), *shop, **options)
