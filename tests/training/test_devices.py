"""Several devices and hosts against one device. Each needs processes of its own."""

import json
import os
import socket
import subprocess
import sys

import pytest

import recjax as rj

FOUR = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}


def run(program):
    subprocess.run([sys.executable, "-c", program], env=FOUR, check=True, timeout=600)


def test_four_devices_give_the_results_of_one():
    run("""
import jax, numpy as np, optax, recjax as rj
train, test = rj.split.leave_last_out(rj.datasets.synthetic(301, 203, 6000))
chain = optax.chain(optax.sm3(0.1), optax.adam(0.01))  # states with and without a row for each id
adam = rj.BPR(epochs=2, optimizer=chain, sampler="popularity")
for config in (rj.BPR(epochs=1), adam, rj.CDN(epochs=1), rj.Hybrid(epochs=1), rj.EASE()):
    def results():
        model = rj.fit(config, train)
        lists = model.recommend(k=70, deny=[1, 2])
        return lists["score"], model.similar_items()["score"], rj.evaluate(model, test)["auc"]
    with jax.default_device(jax.devices()[0]):
        expected = results()
    for found, wanted in zip(results(), expected):
        np.testing.assert_allclose(found, wanted, atol=0.02, err_msg=str(config))
found = rj.fit(rj.Popular(), rj.read({"user": 0, "item": range(300)})).recommend("new", 300)
assert found["item"].tolist() == list(range(300))
""")


def test_each_device_holds_a_quarter_of_the_tables_and_no_step_gathers_one():
    run("""
import jax, numpy as np, recjax as rj
from recjax.training import steps
rows = np.arange(200_001)
programs, compiled = [], steps.compiled
steps.compiled = lambda program: programs.append(compiled(program)) or programs[-1]
model = rj.fit(rj.BPR(epochs=1, batch_size=256), rj.read({"user": rows, "item": rows % 50_001}))
tables = sum(table.nbytes for table in model.params.tables.values())
step = max((program.memory_analysis() for program in programs), key=lambda m: m.alias_size_in_bytes)
assert 0.25 < step.alias_size_in_bytes / tables < 0.26, step
assert step.temp_size_in_bytes < 0.05 * tables, step
model.recommend([0])
assert {part.data.shape[1] for part in model._personal._factors.addressable_shards} == {12_512}
""")


def test_four_devices_refuse_a_checkpoint_of_one_and_keep_to_a_chosen_device(tmp_path):
    run(f"""
import jax, pytest, recjax as rj
from recjax.serving import ranker
data, config = rj.datasets.synthetic(1201, 91, 6000), rj.BPR(4, 1)
top_k, used = ranker._top_k, set()
def watched(*arguments):
    found = top_k(*arguments)
    used.update(found[0].devices())
    return found
ranker._top_k = watched
with jax.default_device(jax.devices()[2]):
    rj.fit(config, data, checkpoints={str(tmp_path)!r}).recommend()
assert used == {{jax.devices()[2]}}
with pytest.raises(rj.RecjaxError, match="laid out for other devices"):
    rj.fit(config, data, checkpoints={str(tmp_path)!r})
""")


def hosts(arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = [f"--coordinator={address}", "--hosts=2"]
    return [subprocess.Popen([sys.executable, *arguments, *flags, f"--host={n}"]) for n in range(2)]


LAUNCHER = """
import os, sys, jax, recjax as rj
from experiments import launcher

def main():
    launcher.use_platform()
    results = launcher.Results("hosts")
    train, test = rj.split.random(rj.datasets.synthetic(400, 400, 12_000))
    epochs = []

    def watch(model):
        epochs.append(model.history["epoch"].item())
        if epochs[0] == 0 and epochs[-1] == 4:
            os.kill(os.getpid(), 9)

    def work():
        model = results.fit(rj.BPR(epochs=6), train, watch=watch)
        same = model.recommend().equals(rj.fit(model.config, train).recommend())
        return [jax.device_count(), epochs[0], same, rj.evaluate(model, test)["auc"]]

    results.run("bpr", {}, work)

launcher.launch(main)
"""


def test_two_hosts_resume_after_a_kill_and_end_like_one_device(shop, tmp_path):
    for status in (-9, 0):
        processes = hosts(["-c", LAUNCHER, "--checkpoints", f"--out={tmp_path}"])
        try:
            assert [process.wait(300) for process in processes] == [status] * 2
        finally:
            for process in processes:
                process.kill()
    [record] = tmp_path.glob("runs/*.json")
    devices, resumed_at, as_if_not_killed, auc = json.loads(record.read_text())["result"]
    assert devices == 2 and resumed_at > 1 and as_if_not_killed
    # Rounding can swap two items in the sampler's orders, after which it draws other negatives.
    expected = rj.evaluate(rj.fit(rj.BPR(epochs=6), shop[0]), shop[1])["auc"]
    assert auc == pytest.approx(expected, abs=0.01)
