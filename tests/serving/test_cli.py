import io
import subprocess
import sys

import pandas as pd
import pytest

import recjax as rj
from recjax.cli.main import main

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
    assert printed.out == "user,item,rank,score,source\nb,7,1,2.0,model\nnew,007,1,3.0,popular\n"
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


def test_compare_without_data_says_that_it_is_synthetic(run):
    printed = run("compare").out
    assert printed.startswith("synthetic") and "delta_hr@10" in printed
    # The shop has sequels, which only the sequence models can know.
    order = [line.split()[0] for line in printed.splitlines()[2:9]]
    assert set(order[:2]) == {"sasrec", "pnfrec"} and order[-1] == "popular" and "accm" in order


def test_compare_leaves_out_unsuited_models_unless_they_are_asked_for(run):
    options = "--data=events.csv --rating=false"
    assert "Left out sasrec: SASRec needs times" in run(f"compare {options}").err
    assert "PNFRec needs times" in run(f"compare {options} --models=pnfrec", 1).err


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


def test_help_does_not_import_jax():
    command = [sys.executable, "-X", "importtime", "-m", "recjax", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--data" in done.stdout and "absl" in done.stderr
    assert " jax\n" not in done.stderr and " pandas\n" not in done.stderr
