"""A run finds its data after a move, and never takes other data for it."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from wherenext.demos import Agent
from wherenext.histology import Classifier
from wherenext.perimetry.core.population import BUNDLED
from wherenext.runs.checkpoint import load_checkpoint

SAMPLES = Path(__file__).parents[1] / "samples"
TRAIN = {
    "perimetry": ("perimetry", "train", "data/eyes.csv", "--preset=tiny", "--steps=1", "--set=practice_exams=4"),
    "histology": ("histology", "train", "data/images.csv", "--encoder=data/encoder", "--preset=tiny", "--steps=1"),
    "policy": ("tuning", "train", "data/past.csv", "--preset=tiny", "--steps=1"),
    "search": ("tuning", "search", "data/images.npz", "--history=data/past.csv", "--trials=1", "--epochs=1"),
    "demos": (
        *("demos", "train", "data/dataset", "--method=rgb", "--set=rgb_encoder=data/encoder"),
        *("--preset=tiny", "--steps=1"),
    ),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """`project/data` holds what each part trains on."""
    data, rng = Path("project/data"), np.random.default_rng(0)
    for name in ("tissue", "encoder", "dataset"):
        shutil.copytree(SAMPLES / name, data / name)
    shutil.copy(SAMPLES / "perimetry/eyes.csv", data)
    outline = {"type": "Polygon", "coordinates": [[[0, 0], [120, 0], [120, 110], [0, 110], [0, 0]]]}
    (data / "outline.geojson").write_text(json.dumps(outline))
    images = [f"tissue/{n}.png,{'ab'[n % 2]},case {n},{'outline.geojson' * (n == 0)}" for n in range(8)]
    (data / "images.csv").write_text("\n".join(["path,label,case,region", *images]))
    trials = [f"t{n % 3},{rate:.4f},{-abs(rate - 0.05):.4f}" for n, rate in enumerate(rng.uniform(0.01, 0.1, 60))]
    (data / "past.csv").write_text("\n".join(["task,learning_rate,score", *trials]))
    np.savez(data / "images.npz", x_train=rng.integers(256, size=(60, 8, 8), dtype=np.uint8), y_train=np.arange(60) % 2)
    monkeypatch.setenv("WHERENEXT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("wherenext.study.intervals.RESAMPLES", 20)


@pytest.fixture
def train(wherenext, monkeypatch):
    def in_the_project(*command, out="runs/first"):
        with monkeypatch.context() as patch:
            patch.chdir("project")
            wherenext(*command, f"--out={out}")

    return in_the_project


@pytest.mark.parametrize("part", TRAIN)
def test_a_run_follows_its_project_and_then_data_that_moved_alone(wherenext, train, part):
    train(*TRAIN[part])
    Path("archive").mkdir()
    run = Path("project").rename("archive/renamed") / "runs/first"
    if part == "histology":
        assert Classifier(run).classes == ["a", "b"]
    if part == "demos":
        assert Agent(run).ask() is not None
    assert wherenext.json("runs", "resume", run, "--steps=2")["steps"] == 2

    Path("archive/renamed/data").rename("disk")
    assert "which is gone; resume with --data" in wherenext.refusal("runs", "resume", run)
    wherenext("runs", "resume", run, "--data=disk")
    assert wherenext.json("runs", "resume", run, "--steps=3")["steps"] == 3
    assert [set(change) for change in json.loads((run / "config.json").read_text())["earlier"]] == 2 * [
        {"until_step", "steps"}
    ]


def test_only_the_same_data_is_taken_under_any_name(wherenext, train):
    train(*TRAIN["perimetry"])
    shutil.copytree("project/runs/first", "unmoved")
    wherenext("runs", "resume", "unmoved", "--steps=2")
    Path("project/data/eyes.csv").rename("renamed.csv")
    resume = "runs", "resume", "project/runs/first", "--steps=2"
    assert "--env is for control runs" in wherenext.refusal(*resume, "--env=maze")
    assert "no such file" in wherenext.refusal(*resume, "--data=typo")
    assert "nothing that --data names is the same" in wherenext.refusal(*resume, "--data=project/data/past.csv")
    shutil.copy(BUNDLED / "synthetic-cohort.csv", "project/eyes.csv")
    assert "project/eyes.csv: the file has changed" in wherenext.refusal(*resume)
    wherenext(*resume, "--data=renamed.csv")
    moved, unmoved = (
        load_checkpoint(Path(run, "checkpoints/best.safetensors"), tensors=False)["network"]
        for run in ("project/runs/first", "unmoved")
    )
    np.testing.assert_equal(moved, unmoved)


@pytest.mark.parametrize("validated", [True, False])
@pytest.mark.parametrize("part", ["demos", "histology"])
def test_another_encoder_is_refused_and_the_right_one_can_be_named(wherenext, train, monkeypatch, part, validated):
    with monkeypatch.context() as patch, nullcontext() if validated else pytest.raises(AssertionError, match="Saved"):
        if not validated:
            (ctrl_c := Event()).set()
            patch.setattr("wherenext.runs.loop.stop_requests", lambda: nullcontext(ctrl_c))
        train(*TRAIN[part])
    run, encoder = Path("project/runs/first"), Path("project/data/encoder")
    assert (run / "checkpoints/best.safetensors").exists() == validated
    shutil.copytree(encoder, "original")
    weights = load_file(encoder / "model.safetensors")
    save_file({name: np.asarray(each * 2) for name, each in weights.items()}, encoder / "model.safetensors")
    before = (run / "config.json").read_text()
    assert "encoder is not the one" in wherenext.refusal("runs", "resume", run, "--steps=2")
    assert (run / "config.json").read_text() == before
    assert wherenext.json("runs", "resume", run, "--steps=2", "--data=original")["steps"] == 2


def test_a_copy_of_a_project_outlives_changes_to_the_original(wherenext, train):
    train(*TRAIN["histology"])
    shutil.copytree("project", "copy")
    shutil.copy("project/data/tissue/2.png", "project/data/tissue/1.png")
    wherenext("runs", "resume", "copy/runs/first", "--steps=2")
    assert str(Path("copy/data/tissue/1.png").resolve()) in Path("copy/runs/first/split.csv").read_text()
    assert "1.png: the image has changed" in wherenext.refusal("runs", "resume", "project/runs/first", "--steps=2")


@pytest.mark.parametrize(("run", "steps"), [("runs/histology", 42), ("perimetry/belief", 61), ("demos/flow", 32)])
def test_a_run_of_the_first_release_resumes_far_from_its_absolute_paths(wherenext, run, steps):
    shutil.copytree(SAMPLES, "moved", ignore=shutil.ignore_patterns("fields"))
    for file in Path("moved", run).glob("*.json"):
        text = file.read_text()
        for key in ('"path": "', '"path":"', '"encoder": "'):
            text = text.replace(key, f"{key}/home/someone/study/")
        file.write_text(text)
    assert "/home/someone" in Path("moved", run, "config.json").read_text()
    assert wherenext.json("runs", "resume", f"moved/{run}", f"--steps={steps}")["steps"] == steps
