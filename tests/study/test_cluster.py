"""Real worker processes on loopback. They are slow to start, so one cluster serves the whole file."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import warnings
from contextlib import chdir, suppress
from itertools import count, islice
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from threadpoolctl import threadpool_info, threadpool_limits

from wherenext.control.sweep import complete_seeds
from wherenext.files.errors import InputError
from wherenext.perimetry import Zest, compare
from wherenext.runs.checkpoint import load_checkpoint
from wherenext.runs.folder import Run
from wherenext.study.cluster import open_workers
from wherenext.study.pages import Page


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two workers, whose working folder is not the tests', and the sockets that were listening before them."""
    before = listening()
    with chdir(tmp_path_factory.mktemp("workers")), open_workers(2) as workers:
        yield workers, before


@pytest.fixture
def workers(cluster):
    return cluster[0]


@pytest.fixture
def on_cluster(workers):
    """The flag for it. Meanwhile this process has one thread too, which training needs to give the same bits."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    keys = workers._client.security
    tls = {"ca-file": keys.tls_ca_file, "client.cert": keys.tls_client_cert, "client.key": keys.tls_client_key}
    with dask.config.set({f"distributed.comm.tls.{name}": value for name, value in tls.items()}):
        yield f"--scheduler={workers._client.scheduler.address}"
    torch.set_num_threads(threads)


def listening():
    found = set()
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            found |= {(process.pid, *own.laddr) for own in process.net_connections() if own.status == "LISTEN"}
    return found


def test_everything_listens_on_loopback_only(cluster):
    opened = listening() - cluster[1]
    assert len({pid for pid, *_ in opened}) == 3  # the scheduler and the nannies are in this process
    assert {host for _, host, _ in opened} == {"127.0.0.1"}


@pytest.mark.parametrize("protocol", ["tcp", "tls"])
def test_a_client_without_the_clusters_key_is_turned_away(workers, protocol, monkeypatch):
    monkeypatch.setattr("wherenext.study.cluster._CONNECT_SECONDS", 0.5)
    address = workers._client.scheduler.address.replace("tls", protocol)
    with pytest.raises(InputError, match="no Dask scheduler answers"), open_workers(scheduler=address):
        pass


def test_jobs_are_shared_out_and_work_is_sent_once(workers):
    class Work:
        def __init__(self):
            self.done = 0

        def __call__(self, job):
            self.done += 1
            return job, os.getpid(), self.done, os.environ["OMP_NUM_THREADS"]

    jobs, pids, done, threads = zip(*workers.map(Work(), range(40)), strict=True)
    assert jobs == tuple(range(40))
    assert len(set(pids) - {os.getpid()}) == 2
    assert done.count(1) == 2
    assert set(threads) == {"1"}


def test_only_a_few_jobs_are_taken_ahead(workers):
    jobs = count()
    assert list(islice(workers.map(str, jobs, ahead=3), 5)) == list("01234")
    assert next(jobs) == 7


def test_a_killed_worker_costs_no_results(workers, tmp_path, capfd):
    marker = tmp_path / "killed"

    def square(job):
        if job == 9 and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return job**2

    assert list(workers.map(square, range(30))) == [job**2 for job in range(30)]
    workers._client.wait_for_workers(2, timeout=60)
    assert not psutil.pid_exists(int(marker.read_text()))
    assert capfd.readouterr().err == ""


def test_errors_and_warnings_come_back_in_their_place(workers):
    def work(job):
        if job:
            raise InputError("it is cut short", "eyes.csv", "row 3")
        warnings.warn("it has gaps", stacklevel=1)
        return "fine"

    outcomes = workers.map(work, range(2))
    with pytest.warns(UserWarning, match="it has gaps"):
        assert next(outcomes) == "fine"
    with pytest.raises(InputError) as raised:
        next(outcomes)
    assert str(raised.value) == "eyes.csv, row 3: it is cut short"


@pytest.mark.usefixtures("on_cluster")
def test_leaving_early_leaves_nothing_on_the_scheduler(workers):
    scheduler = workers._client.cluster.scheduler
    kept = scheduler.extensions["variables"].variables
    before = set(kept)
    with open_workers(scheduler=scheduler.address) as guest:
        outcomes = guest.map(str, count())
        next(outcomes)
        assert set(kept) - before
    deadline = time.monotonic() + 60  # the scheduler hears of it in its own time
    while set(kept) - before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not set(kept) - before


def test_with_neither_flag_dask_is_not_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with open_workers() as workers:
        assert list(workers.map(lambda _: os.getpid(), "a")) == [os.getpid()]
    with pytest.raises(InputError, match=r"wherenext\[cluster\]"), open_workers(2):
        pass


def test_refusals(wherenext, monkeypatch):
    monkeypatch.setattr("wherenext.study.cluster._CONNECT_SECONDS", 0.2)
    sweep = "control", "train", "maze", "--seeds=2"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert f"{address}: no Dask scheduler answers" in wherenext.refusal(*sweep, f"--scheduler={address}")
        assert "not both" in wherenext.refusal(*sweep, f"--scheduler={address}", "--workers=2")
    assert "a host and a port" in wherenext.refusal(*sweep, "--scheduler=")
    assert "add --seeds" in wherenext.refusal("control", "train", "maze", "--workers=2")
    assert not Path("runs").exists()


def test_ctrl_c_leaves_no_processes():
    script = (
        "import signal, time\n"
        "from wherenext.study.cluster import open_workers\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a shell's background job starts without it
        "try:\n"
        "    with open_workers(1) as workers:\n"
        "        list(workers.map(lambda _: (print('busy', flush=True), time.sleep(600)), range(3)))\n"
        "except KeyboardInterrupt:\n"
        "    raise SystemExit(130)\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], start_new_session=True, **pipes) as command:
        try:
            assert command.stdout.readline() == "busy\n"
            assert psutil.Process(command.pid).children()
            os.killpg(command.pid, signal.SIGINT)  # as a terminal does
            # Every process that it started holds these pipes, so they end only when all have gone.
            assert (*command.communicate(timeout=60), command.returncode) == ("", "", 130)
        finally:
            command.kill()


def test_a_worker_that_never_closes_doesnt_hold_up_the_result():
    script = (
        "import asyncio, distributed\n"
        "from wherenext.study import cluster, local_cluster\n"
        "local_cluster._CLOSE_SECONDS = 0.2\n"
        "with cluster.open_workers(1) as workers:\n"
        "    outcomes = list(workers.map(abs, [-3]))\n"
        "    close, distributed.Nanny.close = distributed.Nanny.close, lambda *_, **__: asyncio.Event().wait()\n"
        "distributed.Nanny.close = close\n"
        "print(outcomes)\n"
    )
    assert subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, timeout=120).stdout == b"[3]\n"


def test_perimetry_figures_are_the_same(wherenext, on_cluster, monkeypatch):
    monkeypatch.setattr("wherenext.perimetry.simulation.simulate._BATCH", 4)
    monkeypatch.setattr("wherenext.study.intervals.RESAMPLES", 10)
    monkeypatch.setattr("wherenext.perimetry.simulation.comparison.report.report", lambda *_: Page("Not drawn"))
    command = "perimetry", "compare", "--limit=6", "--defects=1", "--strategy=fast", "--strategy=zest"
    here, there = (wherenext.json(*command, *flags)["results"] for flags in ([], [on_cluster]))
    for result in (*here, *there):
        del result["exams_per_second"], result["exams_per_second_interval"]
    assert here == there


def test_exams_are_simulated_on_one_thread_whatever_the_machine():
    counts = []

    class Counting:
        def start_batch(self, settings):
            counts.append(max(pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]))
            return Zest().start_batch(settings)

    with threadpool_limits(3), pytest.MonkeyPatch.context() as patch:
        patch.setattr("wherenext.study.intervals.RESAMPLES", 10)
        compare([[30] * 54] * 2, [Counting()])
        assert counts == [1, 1]
        assert {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]} == {3}


def test_histology_features_and_predictions_are_the_same(wherenext, on_cluster, monkeypatch):
    monkeypatch.setattr("wherenext.histology.prediction.jobs.BATCH_IMAGES", 5)
    monkeypatch.setattr("wherenext.study.intervals.RESAMPLES", 10)
    monkeypatch.setattr("wherenext.histology.prediction.scoring.Scores.page", lambda *_: Page("Not drawn"))
    rng, rows = np.random.default_rng(0), ["path,label,case"]
    for index in range(16):
        colour = (220, 150, 190) if index % 2 else (120, 80, 170)
        Image.fromarray(rng.normal(colour, 10, (112, 128, 3)).astype(np.uint8)).save(f"{index}.png")
        rows.append(f"{index}.png,{'ab'[index % 2]},{index}")
    Path("manifest.csv").write_text("\n".join(rows))
    Path("broken.png").write_text("not an image")
    train = "histology", "train", "manifest.csv", f"--encoder={narrow_resnet()}", "--preset=tiny", "--steps=3"
    predict = "histology", "predict", "here", "broken.png", "manifest.csv"

    def outputs(name, *flags):
        monkeypatch.setenv("WHERENEXT_CACHE", f"{name}-cache")
        wherenext(*train, f"--out={name}", *flags)
        features = {path.name: path.read_bytes() for path in Path(f"{name}-cache").rglob("*.safetensors")}
        predicted = wherenext.json(*predict, *flags)
        return features, predicted, (Path("predictions").rename(f"{name}-predictions") / "glimpses/15.png").read_bytes()

    here = outputs("here")
    # From here on, only the workers can encode.
    monkeypatch.setattr("wherenext.histology.glimpses.features.open_tissue", None)
    monkeypatch.setattr("wherenext.histology.prediction.jobs.predict_each", None)
    assert outputs("there", on_cluster) == here
    assert len(here[0]) >= 16
    assert [result["path"] for result in here[1]["results"]] == [f"{index}.png" for index in range(16)]
    assert [error["path"] for error in here[1]["errors"]] == ["broken.png"]


def narrow_resnet():
    """A folder of random weights, laid out as timm publishes them."""
    generator, weights = torch.Generator().manual_seed(0), {}
    layers = [("conv1", "bn1", 3, 7)]
    for stage in range(1, 5):
        block = f"layer{stage}.0"
        layers += [(f"{block}.conv{index}", f"{block}.bn{index}", 8, 3) for index in (1, 2)]
        layers += [(f"{block}.downsample.0", f"{block}.downsample.1", 8, 1)] * (stage > 1)
    for name, norm, inputs, size in layers:
        weights[f"{name}.weight"] = torch.randn(8, inputs, size, size, generator=generator) / size / inputs**0.5
        weights |= {f"{norm}.{key}": value for key, value in torch.nn.BatchNorm2d(8).state_dict().items()}
    (folder := Path("encoder")).mkdir()
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text('{"architecture": "resnet"}')
    return folder


def test_tuning_regrets_are_the_same(wherenext, on_cluster, monkeypatch):
    monkeypatch.setattr("wherenext.tuning.comparison.report.report", lambda *_: Page("Not drawn"))
    rows = [f"{task},{x / 12},{-abs(x - best)}" for task, best in (("a", 2), ("b", 9)) for x in range(12)]
    Path("table.csv").write_text("\n".join(["task,x,score", *rows]))
    command = "tuning", "compare", "table.csv", "--trials=2", "--seeds=6"
    assert wherenext.json(*command, on_cluster) == wherenext.json(*command)


def test_a_search_tries_different_networks_at_once(wherenext, on_cluster):
    rng = np.random.default_rng(0)
    np.savez("set.npz", x=rng.integers(256, size=(120, 8, 8), dtype=np.uint8), y=np.arange(120) % 2)

    def records(name, *flags):
        wherenext("tuning", "search", "set.npz", "--epochs=1", "--set=threads=1", f"--out={name}", *flags)
        found = load_checkpoint(Run.open(Path(name)).latest)["trainer"]["records"]
        return [record | {"seconds": 0} for record in found]

    there = records("there", "--trials=4", on_cluster)
    assert len({json.dumps(record["params"]) for record in there}) == 4
    assert there[:1] == records("here", "--trials=1")


def test_each_seed_of_a_sweep_is_the_run_that_it_would_be_alone(wherenext, on_cluster):
    train = "control", "train", "CartPole-v1", "--preset=tiny", "--learner=reinforce"
    sweep = wherenext.json(*train, "--seed=3", "--seeds=2", "--out=sweep", on_cluster)
    assert [(run["run"], run["seed"]) for run in sweep["runs"]] == [("sweep/seed-3", 3), ("sweep/seed-4", 4)]
    scores = [run["score"] for run in sweep["runs"]]
    assert sweep["score"] == pytest.approx(np.mean(scores))
    assert np.ptp(sweep["score_interval"]) == pytest.approx(12.706 * np.ptp(scores), rel=1e-4)  # Student's t for two

    alone = wherenext.json(*train, "--seed=4", "--out=alone")
    assert scores[1] == alone["score"]
    ours, theirs = (load_checkpoint(Run.open(Path(run)).best)["network"] for run in ("sweep/seed-4", "alone"))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    # A job that is run again, as after a kill, finds its run where it was left.
    again = *train, "--seed=3", "--seeds=2", "--out=sweep"
    assert wherenext.json(*again)["score"] == sweep["score"]
    assert "other settings" in wherenext.refusal(*again, "--set=discount=0.5")
    checkpoint = Run.open(Path("sweep/seed-4")).latest
    saved = checkpoint.read_bytes()
    assert complete_seeds([Path("sweep/seed-4")]).score.value == scores[1]
    assert checkpoint.read_bytes() == saved
