import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from wherenext.cli import main
from wherenext.control.training import reopen, start
from wherenext.perimetry.core.population import BUNDLED
from wherenext.runs.checkpoint import load_checkpoint
from wherenext.runs.folder import Run
from wherenext.runs.metrics import read_metrics

SMALL = ("--preset", "tiny", "--set", "target_score=none", "--set", "evaluation_episodes=1", "--set", "test_episodes=1")
EARLY = ("--set", "learning_starts=100", "--set", "replay_size=300")
CARTPOLE = ("control", "train", "CartPole-v1", *SMALL)
PERIMETRY = ("perimetry", "train", BUNDLED / "synthetic-cohort.csv", "--preset", "tiny", "--set", "validation_fields=2")


def plain(state):
    if isinstance(state, dict):
        return {key: plain(value) for key, value in state.items()}
    return state.numpy() if isinstance(state, torch.Tensor) else state


def assert_same(one, other):
    """All of training's state, the best checkpoint, and every row that was logged but for its time."""
    runs = [Run.open(Path(path)) for path in (one, other)]
    np.testing.assert_equal(*(plain(load_checkpoint(run.latest)["trainer"]) for run in runs))
    assert runs[0].best.read_bytes() == runs[1].best.read_bytes()
    logs = [[row | {"seconds": 0} for row in read_metrics(run.metrics)] for run in runs]
    assert logs[0] == logs[1] != []


@pytest.mark.parametrize(
    ("command", "steps"),
    [
        pytest.param((*CARTPOLE, "--learner", "dqn", *EARLY), 500, id="dqn"),
        pytest.param((*CARTPOLE, "--learner", "recurrent-dqn", *EARLY), 300, id="recurrent-dqn"),
        pytest.param((*CARTPOLE, "--learner", "reinforce"), 500, id="reinforce"),
        pytest.param(("control", "train", "Pendulum-v1", *SMALL), 500, id="continuous ppo"),
        pytest.param(
            ("control", "train", "FrozenLake-v1", "--learner", "dqn", *SMALL, *EARLY), 500, id="a random environment"
        ),
        pytest.param(("control", "train", "maze", *SMALL), 500, id="masks"),
        pytest.param(
            ("control", "train", "pong", *SMALL, "--set", "environments=1", "--set", "env.sticky_actions=0.25"),
            64,
            id="pong",
        ),
        pytest.param((*CARTPOLE, "--learner", "ppo", "--seed", 2, "--set", "target_score=100"), 768, id="a target"),
        pytest.param((*PERIMETRY, "--set", "practise_every=8", "--set", "practice_exams=4"), 10, id="perimetry"),
        pytest.param((*PERIMETRY, "--method", "rlperi"), 140, id="rlperi"),
    ],
)
def test_n_steps_and_n_more_equal_2n(wherenext, command, steps):
    wherenext(*command, "--steps", 2 * steps, "--out", "whole")
    wherenext(*command, "--steps", steps, "--out", "halves")
    assert wherenext.json("runs", "resume", "halves", "--steps", 2 * steps)["steps"] >= 2 * steps
    assert_same("whole", "halves")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_stopped_process_resumes_exactly(wherenext, stop):
    command = (*CARTPOLE, "--learner", "ppo", "--set", "checkpoint_seconds=0.001")
    arguments = [sys.executable, "-m", "wherenext", *command, "--steps", "99999999", "--out", "my run"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not Path("my run/checkpoints/best.safetensors").exists() and process.poll() is None:
                time.sleep(0.01)
            assert "another process is training" in wherenext.refusal("runs", "resume", "my run")
        finally:
            process.send_signal(stop)
        said = process.communicate()[1]
    if stop == signal.SIGINT:
        assert process.returncode == 130
        assert said.endswith("wherenext runs resume 'my run'\n")

    steps = load_checkpoint(Run.open(Path("my run")).latest)["standing"]["step"] + 500
    wherenext("runs", "resume", "my run", "--steps", steps)
    wherenext(*command, "--steps", steps, "--out", "whole")
    assert_same("whole", "my run")


def test_a_full_disk_leaves_the_last_checkpoint_whole(wherenext, monkeypatch, capsys):
    wherenext(*CARTPOLE, *EARLY, "--steps", 300, "--out", "run")
    before = {file: file.read_bytes() for file in Path("run/checkpoints").iterdir()}

    def fsync(descriptor):
        if os.fstat(descriptor).st_size > 10_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert main(["runs", "resume", "run", "--steps", "600"]) == 1
    assert "no space left on device" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in Path("run/checkpoints").iterdir()} == before

    wherenext("runs", "resume", "run")
    wherenext(*CARTPOLE, *EARLY, "--steps", 600, "--out", "whole")
    assert_same("whole", "run")


def test_a_warm_start_takes_the_weights_and_nothing_else(wherenext):
    wherenext(*CARTPOLE, "--out", "first")
    run = start(
        "CartPole-v1", "dqn", [("test", {"seed": 7, "steps": 16})], out=Path("second"), warm_start=Path("first")
    ).run
    assert reopen(run).complete().step == 16  # before any update
    torch.testing.assert_close(*(load_checkpoint(Run.open(Path(name)).best)["network"] for name in ("first", "second")))
    assert "for another network" in wherenext.refusal("control", "train", "Acrobot-v1", "--warm-start", "first")


def test_a_resume_refuses_changed_data_and_changed_shapes(wherenext):
    cohort = Path("eyes.csv")
    cohort.write_bytes((BUNDLED / "synthetic-cohort.csv").read_bytes())
    wherenext("perimetry", "train", cohort, "--preset", "tiny", "--steps", 1, "--out", "run")
    assert "width can't change" in wherenext.refusal("runs", "resume", "run", "--set", "width=4")
    cohort.write_text(cohort.read_text().replace(",30,", ",29,"))
    assert "has changed since" in wherenext.refusal("runs", "resume", "run", "--steps", 2)
    assert json.loads(Path("run/config.json").read_text())["settings"]["steps"] == 1


def test_a_resume_never_starts_a_trained_run_again(wherenext):
    run = Run.open(Path(wherenext.json(*CARTPOLE, "--steps", 8)["run"]))
    best = run.best.read_bytes()
    wherenext("runs", "resume", run.path)
    run.latest.unlink()
    assert "--warm-start" in wherenext.refusal("runs", "resume", run.path, "--steps", 16)
    assert run.best.read_bytes() == best


def test_a_run_that_is_made_longer_keeps_the_weights_that_it_ended_with(wherenext):
    wherenext(*CARTPOLE, "--steps", 8, "--out", "run")
    ended_with = Path("run/checkpoints/best.safetensors").read_bytes()
    wherenext("runs", "resume", "run", "--steps", 16)
    assert Path("run/checkpoints/best.safetensors").read_bytes() != ended_with
    assert Path("run/checkpoints/best-at-8.safetensors").read_bytes() == ended_with


def test_a_resume_keeps_the_settings_that_it_replaces(wherenext):
    wherenext(*CARTPOLE, "--steps", 8, "--out", "run")
    wherenext("runs", "resume", "run", "--steps", 16, "--set", "discount=0.5")
    assert Run.open(Path("run")).config.earlier == [{"until_step": 8, "steps": 8, "discount": 0.99}]
