import json
import subprocess
import sys

import pytest

import recjax as rj
from experiments import accm_protocol, pnfrec_protocol
from experiments.benchmarks import arena, sequences


def launch(module, *options):
    command = [sys.executable, "-m", f"experiments.{module}", *options]
    return subprocess.run(command, cwd=arena.ROOT, capture_output=True, text=True)


def test_the_pnfrec_protocol_leaks_nothing():
    data = rj.datasets.synthetic(400, 400, 12_000)
    parts = pnfrec_protocol.split(data)
    train, validation, test = (part.to_pandas() for part in parts)
    assert train["time"].max() < min(validation["time"].min(), test["time"].min())
    assert 0.85 < len(train) / len(data) <= 0.9
    assert not set(validation["user"]) & set(test["user"])
    for part in (validation, test):
        assert set(part["user"]) <= set(train["user"]) and set(part["item"]) <= set(train["item"])
        assert (part["rating"] >= 4).groupby(part["user"]).sum().min() == 2
    last = [
        part.sort_values("time").groupby("user")["rating"].last() for part in (validation, test)
    ]
    assert last[0].min() >= 4 > last[1].min()


def test_pnfrec_runs_records_its_runs_and_skips_them_the_second_time(tmp_path):
    options = ["--quick", "--variants=PNFRec,SASRec_p,SASRec_c", "--sweep=1", f"--out={tmp_path}"]
    first, second = (launch("pnfrec", *options) for _ in range(2))
    assert first.returncode == 0, first.stderr
    assert "minus SASRec_p" in first.stdout and "alpha 1, beta 0.25" in first.stdout
    assert "running" not in second.stderr and second.stdout == first.stdout
    records = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*.json")]
    assert len(records) == 5
    assert all(r["settings"]["seed"] == 0 and "jax" in r["versions"] for r in records)


@pytest.mark.parametrize("mistake", ["--platform=tpu", "--variants=PNFrec", "--sweep=x"])
def test_a_mistake_gets_no_traceback(mistake):
    done = launch("pnfrec", "--quick", mistake)
    assert done.returncode == 1 and "error: " in done.stderr and "Traceback" not in done.stderr


def test_the_sequence_benchmark_scores_as_the_library_does(tmp_path):
    path = tmp_path / "shop.csv"
    rj.datasets.synthetic(100, 60, 1500).to_pandas().to_csv(path, index=False)
    options = [f"--datasets={path}", f"--out={tmp_path}", "--nopeer", "--epochs="]
    done = launch("benchmarks.sequences", *options)
    assert done.returncode == 0, done.stderr
    train, test = sequences.next_item_split(str(path))
    expected = rj.evaluate(rj.fit(rj.SASRec(), train), test)["ndcg@10"]
    row = next(line for line in done.stdout.splitlines() if "rj.SASRec() |" in line)
    assert float(row.split("|")[3]) == pytest.approx(expected, abs=1e-3)


def test_the_accm_protocols_leak_nothing_but_what_the_paper_does():
    data = rj.datasets.synthetic(400, 400, 12_000)
    train, _, tests = accm_protocol.paper_split(data, 0)
    warm, cold = (test.to_pandas() for test in tests.values())
    assert len(train) == 9600 and warm["rating"].equals(cold["rating"])
    for role in ("user", "item"):
        assert (warm[role] != cold[role]).mean() == pytest.approx(0.3, abs=0.04)
        rows = [tests[n].features(role).loc[f[role]] for n, f in (("warm", warm), ("30/30", cold))]
        assert (rows[0].to_numpy() == rows[1].to_numpy()).all()
    train, validation, tests = accm_protocol.held_out_split(data, 0)
    for part in (train, validation):
        assert not set(part.users.ids) & set(tests["new users"].users.ids)
        assert not set(part.items.ids) & set(tests["new items"].items.ids)


@pytest.mark.parametrize(
    ("module", "options", "expected"),
    [("surface", [], "| bpr |"), ("baselines", ["--parts=fold_in,samplers"], "Folded in")],
)
def test_a_quick_benchmark_gives_its_tables(module, options, expected, tmp_path):
    done = launch(f"benchmarks.{module}", "--quick", *options, f"--out={tmp_path}")
    assert done.returncode == 0 and expected in done.stdout, done.stderr
