import io
import os
import subprocess
import sys

import pandas as pd
import pytest

import recjax as rj
from recjax.cli.main import main
from recjax.models import settings

EVENTS = "user,item,rating\na,007,5\na,7,5\nb,007,5\nb,=1+1,5\nc,007,5\nc,7,4\nc,x,1\nd,x,1\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with `events.csv` and a popularity `model` of it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.csv").write_text(EVENTS)

    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    assert not run("fit --data=events.csv --model=popular --like=4 --out=model").out
    return run


def items(output, column="item"):
    return pd.read_csv(io.StringIO(output.out), dtype=str)[column].tolist()


def test_recommend_prints_csv(run):
    printed = run("recommend --model_file=model --users=b,new --k=1")
    assert printed.out == "user,item,rank,score,source\nb,7,1,2,model\nnew,007,1,3,popular\n"
    assert "1 users are unknown" in printed.err
    assert items(run("recommend --model_file=model --users=b --k=1 --noexclude_seen")) == ["007"]


def test_similar(run):
    assert items(run("similar --model_file=model --items=007 --k=1"), "similar") == ["7"]


@pytest.mark.parametrize(
    "listing",
    ["7\nx", "item\n7\nx\n", "\ufeff7\r\n\r\n x \r\n", "7,x\n", "name;SKU\nseven;7\nex;x\n"],
)
def test_filter_files(run, tmp_path, listing):
    (tmp_path / "list.csv").write_text(listing, encoding="utf-8")
    assert items(run("recommend --model_file=model --users=new --allow=list.csv")) == ["7", "x"]
    denied = run("recommend --model_file=model --users=new --deny=list.csv --noescape_formulas")
    assert items(denied) == ["007", "=1+1"]


def test_a_filter_of_titles_with_commas(run, tmp_path):
    rj.fit(rj.Popular(), rj.read({"user": [1, 2], "item": ["Fly, The", "Up"]})).save("titles")
    (tmp_path / "list.txt").write_text("Fly, The\nUp\n")
    assert len(items(run("recommend --model_file=titles --users=3 --allow=list.txt"))) == 2


@pytest.mark.filterwarnings("default:.*got a leading")
def test_formulas_stay_text_in_csv_and_exact_in_parquet(run):
    run("recommend --model_file=model --users=a --k=1 --out=out.csv")
    run("recommend --model_file=model --users=a --k=1 --out=out.parquet")
    assert pd.read_csv("out.csv")["item"].tolist() == ["'=1+1"]
    assert pd.read_parquet("out.parquet")["item"].tolist() == ["=1+1"]


def test_evaluate_uses_the_models_threshold(run, tmp_path):
    (tmp_path / "test.csv").write_text("User;Item;Rating\nb;7;4\na;x;1\nb;x;1\nc;=1+1;1\nd;7;3\n")
    printed = run("evaluate --model_file=model --data=test.csv --k=1").out
    assert "1 users, 1 targets" in printed
    assert next(line for line in printed.splitlines() if "ndcg@1" in line).split()[1] == "1.0000"


def test_fit_takes_settings_columns_and_validation(run, tmp_path):
    (tmp_path / "plain.tsv").write_text("x\t1\ny\t2\nz\t2\n")
    (tmp_path / "later.tsv").write_text("y\t1\n")
    run(
        "fit --data=plain.tsv --user=1 --item=0 --validation=later.tsv --out=bpr "
        "--set=dim=4,epochs=2 --set=sampler=uniform --set=per_user=2,3"
    )
    model = rj.load("bpr")
    assert model.config == rj.BPR(dim=4, epochs=2, sampler="uniform", per_user=(2, 3))
    assert model.recommend(1)["item"].tolist() == ["z"]


def test_compare_without_data_says_that_it_is_synthetic(run, tmp_path):
    printed = run("compare --models=ease --minutes=10").out
    assert printed.startswith("synthetic") and "ease beats popular" in printed
    assert "dislikes hit" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_compare_says_which_models_do_not_suit_the_data(run):
    printed = run("compare --data=events.csv --rating=false --models=sasrec --report=")
    assert "Left out sasrec: SASRec needs times" in printed.err and "Wrote" not in printed.err


def test_tune_prints_a_line_that_fits_its_result(run):
    printed = run("tune --data=events.csv --rating=false --model=wrmf --set=dim=4 --trials=2").out
    run(printed.splitlines()[-1].removeprefix("recjax "))
    assert rj.load("model.recjax").config.dim == 4


def test_fit_goes_on_from_a_model_file(run, tmp_path):
    (tmp_path / "more.csv").write_text("user,item,kind\ne,x,sale\nf,x,sale\ng,x,sale\nh,x,sale\n")
    run("fit --data=more.csv --event=kind --event_weights=sale=2 --model_file=model --out=model")
    assert items(run("recommend --model_file=model --users=new --k=2")) == ["x", "007"]


def test_compare_splits_at_random_without_times(run):
    assert "a random fifth" in run("compare --data=events.csv --models=popular --rating=false").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("recomend", "Did you mean 'recommend'"),
        ("fit --data=events.csv", "--out"),
        ("fit --dat=events.csv --out=m", "Did you mean '--data'"),
        ("fit --data=events.csv --out=m --k=3", "'--k'"),
        ("fit --data=absent.csv --out=m", "absent.csv"),
        ("fit --data=events.csv --out=events.csv", "would overwrite"),
        ("fit --data=events.csv --out=absent/m", "does not exist"),
        ("fit --data=events.csv --out=m --model=bbr", "Did you mean 'bpr'"),
        ("fit --data=events.csv --out=m --set=dimm=3", "Did you mean 'dim'"),
        ("fit --data=events.csv --out=m --set=dim=many", "dim must be"),
        ("fit --data=events.csv --out=m --user=usr", "Did you mean 'user'"),
        ("compare --like=4", "--data"),
        ("recommend --model_file=events.csv", "not a recjax model"),
        ("recommend --model_file=model --k=0", "--k"),
        ("recommend --model_file=model --out=lists.xlsx", ".parquet"),
        ("recommend model", "Unexpected argument"),
        ("evaluate --model_file=model --data=events.csv --like=2", "fitted with like=4"),
    ],
)
def test_mistakes_get_one_line_that_names_the_cause(run, tmp_path, line, cause):
    out, err = run(line, status=1)
    assert not out and err.startswith("error: ") and err.count("\n") == 1 and cause in err
    assert (tmp_path / "events.csv").read_text() == EVENTS


def test_a_second_run_compiles_nothing_unless_the_cache_is_off(run, tmp_path):
    program = """
import sys, jax.monitoring
from recjax.cli.main import main
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.split("/")[-1]))
main("fit --data=events.csv --like=4 --out=bpr".split())
main("recommend --model_file=bpr --out=lists.csv".split())
print(events.count("cache_misses") > 0, events.count("cache_hits") > 0)
"""

    def counts(cache):
        environment = os.environ | {"RECJAX_CACHE": cache}
        return subprocess.check_output([sys.executable, "-c", program], env=environment).split()

    assert counts("programs")[0] == b"True" and counts("programs") == [b"False", b"True"]
    assert counts("off") == [b"False", b"False"] and not (tmp_path / "off").exists()


def test_help_does_not_import_jax():
    command = [sys.executable, "-X", "importtime", "-m", "recjax", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--data" in done.stdout and "absl" in done.stderr
    assert " jax\n" not in done.stderr and " pandas\n" not in done.stderr


def test_a_sampler_is_set_as_it_is_printed(run):
    config = rj.BPR(4, 0, rj.samplers.Popularity(0.5, 2.0), per_user=(2, 3))
    flags = ["fit", "--data=events.csv", "--like=4", "--out=other", *settings.as_flags(config)]
    assert main(flags) == 0 and rj.load("other").config == config
    for text, cause in {"RankMixtur(3)": "Did you mean", "Uniform(x=1)": "cannot make"}.items():
        assert cause in run(f"fit --data=events.csv --out=m --set=sampler={text}", 1).err


def test_a_user_without_a_home_folder_goes_without_the_cache():
    program = """
import pwd, jax, recjax as rj
pwd.getpwuid = {}.__getitem__
rj.cache_programs()
assert jax.config.jax_compilation_cache_dir is None
"""
    bare = {k: v for k, v in os.environ.items() if k not in ("HOME", "XDG_CACHE_HOME")}
    subprocess.run([sys.executable, "-c", program], env=bare, check=True)
