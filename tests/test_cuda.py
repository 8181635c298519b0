"""`--device`. All but the first two need a GPU."""

from pathlib import Path

import pytest
import torch

SAMPLES = Path(__file__).with_name("samples")
COHORT = Path(__file__).parents[1] / "src/wherenext/perimetry/data/synthetic-cohort.csv"
COMPARE = ["perimetry", "compare", "--limit=8", "--defects=1"]

with_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
both_ways = pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def test_cuda_is_refused_where_there_is_none_before_any_folder_is_made(wherenext, no_gpu):
    assert "CUDA can't be used" in wherenext.refusal("control", "train", "CartPole-v1", "--device=cuda")
    assert not list(Path().iterdir())


def test_auto_falls_back_to_the_cpu(wherenext, no_gpu):
    plain, auto = (wherenext.json(*COMPARE, "--strategy=fast", *flags) for flags in ([], ["--device=auto"]))
    assert auto["results"][0]["mse"] == plain["results"][0]["mse"]


@pytest.fixture
def on(wherenext, monkeypatch):
    """Runs a command on a device, and checks that it used the GPU if and only if it was told to."""
    monkeypatch.setenv("WHERENEXT_CACHE", "cache")
    rows = (f"{SAMPLES}/tissue/{number}.png,{number % 2},{number}\n" for number in range(8))
    Path("labels.csv").write_text("path,label,case\n" + "".join(rows))

    def run(device, *arguments):
        torch.cuda.init()
        before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
        result = wherenext.json(*arguments, f"--device={device}")
        assert (torch.cuda.memory_stats().get("allocation.all.allocated", 0) > before) == (device != "cpu")
        return result

    return run


HISTOLOGY = ["histology", "train", "labels.csv", f"--encoder={SAMPLES / 'encoder'}", "--preset=tiny"]
TRAININGS = {
    **{
        learner: ["control", "train", "CartPole-v1", "--learner", learner, "--preset=tiny"]
        for learner in ("dqn", "recurrent-dqn", "ppo", "reinforce")
    },
    "continuous": ["control", "train", "Pendulum-v1", "--preset=tiny"],
    "maze": ["control", "train", "maze", "--preset=tiny"],
    **{
        method: ["perimetry", "train", COHORT, "--method", method, "--preset=tiny"]
        for method in ("belief", "policy", "rlperi")
    },
    **{
        f"histology {method}": [*HISTOLOGY, "--method", method]
        for method in ("wherenext", "overview-only", "whole-image", "backbone")
    },
    **{
        f"histology {method}": [*HISTOLOGY[:3], "--preset=tiny", "--method", method]
        for method in ("sanet-denet", "cnn")
    },
    **{
        f"demos {method}": ["demos", "train", SAMPLES / "dataset", "--preset=tiny", "--method", method]
        for method in ("wherenext", "drqn")
    },
    "tuning": ["tuning", "train", "--preset=tiny"],
}


@with_a_gpu
@both_ways
@pytest.mark.parametrize("training", TRAININGS)
def test_a_run_goes_on_on_the_other_device(wherenext, on, training, first, second):
    steps = on(first, *TRAININGS[training], "--out=run")["steps"]
    assert on(second, "runs", "resume", "run", f"--steps={2 * steps}")["steps"] >= 2 * steps
    wherenext("runs", "inspect", "run")


@with_a_gpu
@both_ways
def test_a_model_gives_the_same_on_either_device(on, first, second):
    on(first, *HISTOLOGY, "--out=run")
    here, there = (on(device, "histology", "predict", "run", SAMPLES / "tissue/0.png") for device in (first, second))
    assert here["results"][0]["probabilities"] == pytest.approx(there["results"][0]["probabilities"], abs=0.01)


@with_a_gpu
@pytest.mark.parametrize("strategy", ["standard", "standard:learned", "rlperi"])
def test_simulation_agrees_between_devices(wherenext, on, strategy):
    command = ["perimetry", "compare", "--limit=64", "--defects=1", "--strategy", strategy]
    results = [on("cpu", *command), on("auto", *command), wherenext.json(*command, "--device=cuda", "--workers=2")]
    cpu, gpu, workers = ([own["results"][0][key] for key in ("mse", "presentations")] for own in results)
    assert gpu == pytest.approx(cpu, rel=0.03)
    assert workers == gpu


@with_a_gpu
def test_a_network_is_found_on_the_gpu(on):
    assert on("cuda", "tuning", "search", "digits", "--trials=3")["score"] > 0.8
