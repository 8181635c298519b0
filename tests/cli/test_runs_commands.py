import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from wherenext.perimetry.core.population import BUNDLED
from wherenext.runs.folder import Run
from wherenext.runs.settings import Settings

TRAIN = ("control", "train", "CartPole-v1", "--learner", "dqn", "--preset", "tiny")


def made_up_run(name, rows):
    run = Run.create(Path(name), kind="control", task="<b>task", learner="dqn", settings=Settings(steps=60))
    run.metrics.write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"step": 99, "rew')
    return run.path


def test_a_run_records_its_settings_and_tensorboard_gets_everything(wherenext):
    run = Path(wherenext.json(*TRAIN, "--seed", 3, "--set", "histogram_every=1500")["run"])
    config = json.loads((run / "config.json").read_text())
    assert (config["format"], config["settings"]["seed"], config["settings"]["double"]) == (1, 3, True)
    assert {"wherenext", "torch"} <= set(config["versions"])

    events = EventAccumulator(str(run / "tensorboard")).Reload()
    tags = events.Tags()
    assert {"reward", "loss", "mean_q", "epsilon", "eval/score"} <= set(tags["scalars"])
    assert {tag.split("/")[0] for tag in tags["histograms"]} == {"weights", "gradients", "activations"}
    assert [event.step for event in events.Histograms("weights/head.value.weight")] == [1500]
    assert any("dense1" in node.name for node in events.Graph().node)
    assert b"learning_rate" in events.PluginTagToContent("hparams")["_hparams_/session_start_info"]


def test_flags_beat_the_file_which_beats_the_preset(wherenext):
    settings = "steps = 500\nDiscount = 0.5\nbatch-size = 8\n[env]\nsize = 3\n"
    train = "control", "train", "maze", "--preset=tiny", "--config=mine.toml"
    Path("mine.toml").write_text(settings, encoding="utf-16")
    assert "save it as UTF-8" in wherenext.refusal(*train)
    Path("mine.toml").write_text(settings, encoding="utf-8-sig")
    wherenext(*train, "--set=discount=0.6", "--steps=40", "--out=run")
    settings = Run.open(Path("run")).config.settings
    expected = {"steps": 40, "discount": 0.6, "batch_size": 8, "env": {"size": 3}, "environments": 4}
    assert {key: settings[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("lerning_rate = 1", "mine.toml: no setting of this run is called lerning_rate; did you mean learning_rate?"),
        ("discount = 2", "mine.toml, discount: should be less than or equal to 1, not 2"),
        ("learning_rate = nan", "mine.toml, learning_rate: should be a finite number"),
        ("steps = ", "mine.toml: not valid TOML"),
        ("env = 3", "mine.toml, env: should be a valid dictionary"),
        ("hidden = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_settings_are_named_and_leave_no_folder(wherenext, toml, message):
    Path("mine.toml").write_text(toml)
    assert message in wherenext.refusal(*TRAIN, "--config", "mine.toml")
    assert not Path("runs").exists()


def test_the_report_averages_over_windows_of_episodes(wherenext):
    episodes = [{"step": 10 * number, "reward": reward} for number, reward in enumerate([1, 3, 10, 20, 7], start=1)]
    updates = [{"step": step, "loss": loss, "mean_q": 2} for step, loss in [(5, 1), (20, 2), (45, 8)]]
    run = made_up_run("=run", sorted(episodes + updates, key=lambda row: row["step"]))
    files = wherenext.json("runs", "report", run, made_up_run("empty", []), "--window", 2, "--out", "out/curves.html")

    numbers = np.load(files["npy"], allow_pickle=False)
    expected = {
        "episodes": [2, 4, 5],
        "step": [20, 40, 50],
        "reward": [2, 15, 7],
        "reward_sd": [1, 5, 0],
        "loss": [1.5, np.nan, 8],
    }
    np.testing.assert_equal({key: numbers[key] for key in expected}, expected)
    rows = list(csv.DictReader(Path(files["csv"]).read_text().splitlines()))
    assert [(row["run"], row["loss"]) for row in rows] == [("'=run", "1.5"), ("'=run", ""), ("'=run", "8.0")]
    assert "&lt;b&gt;task" in Path(files["report"]).read_text()


def test_the_list_shows_each_run_and_survives_a_damaged_one(wherenext):
    assert "no runs" in wherenext("runs", "list")
    made_up_run("runs/done", [{"step": 30, "eval/score": 5}, {"step": 60, "eval/score": 4}])
    made_up_run("runs/sweep/going", [{"step": 10, "loss": 1}])
    (made_up_run("runs/broken", []) / "config.json").write_text("{")
    listed = [(Path(run["run"]).name, run["score"], run["finished"]) for run in wherenext.json("runs", "list")["runs"]]
    assert listed == [("done", 5, True), ("going", None, False)]
    assert "unfinished" in wherenext("runs", "list")


def test_inspect_exports_weights_that_explain_the_activations(wherenext):
    wherenext(
        "control",
        "train",
        "maze",
        "--preset",
        "tiny",
        "--steps",
        1,
        "--set",
        "convolutions=[[4, 3, 2]]",
        "--out",
        "run",
    )
    files = wherenext.json("runs", "inspect", "run")
    weights, activations = np.load(files["weights"]), np.load(files["activations"])
    corner = np.einsum("nchw,fchw->nf", activations["input"][..., :3, :3], weights["encoder.conv1.weight"])
    np.testing.assert_allclose(activations["encoder.conv1"][..., 0, 0], corner, atol=1e-5)
    assert Path(files["page"]).read_text().count("<img") == 3


def test_a_perimetry_run_is_reported_and_inspected_too(wherenext):
    wherenext("perimetry", "train", BUNDLED / "synthetic-cohort.csv", "--preset", "tiny", "--steps", 4, "--out", "run")
    assert np.load(wherenext.json("runs", "report", "run")["npy"])["updates"].tolist() == [1, 2, 3, 4]
    assert np.load(wherenext.json("runs", "inspect", "run")["activations"])["output"].sum(-1) == pytest.approx(1)
    assert "a perimetry run, not a control run" in wherenext.refusal("control", "evaluate", "run")


@pytest.mark.parametrize(
    "command", [("runs", "resume"), ("runs", "inspect"), ("runs", "report"), ("control", "evaluate")]
)
def test_a_missing_or_newer_run_is_refused(wherenext, command):
    assert "no such file or folder" in wherenext.refusal(*command, "nowhere")
    (made_up_run("run", []) / "config.json").write_text('{"format": 2}')
    assert "format 2 is newer" in wherenext.refusal(*command, "run")


def test_a_run_never_overwrites_a_folder(wherenext):
    assert "in use" in wherenext.refusal(*TRAIN, "--out", made_up_run("run", []))


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("main(['--help'])", ["torch", "scipy", "matplotlib", "pydantic"]),
        ("main(['runs', 'list'])", ["torch"]),
        ("from wherenext.perimetry import Exam; Exam('zest').ask()", ["torch"]),
        ("import gymnasium; gymnasium.make('wherenext/Maze-v0').reset()", ["torch"]),
    ],
)
def test_nothing_heavy_is_imported_until_it_is_needed(code, absent):
    script = f"import sys; from wherenext.cli import main; {code}; sys.exit(list(sys.modules.keys() & {absent}) or 0)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_a_report_replaces_its_own_table_and_no_other(wherenext):
    wherenext("control", "train", "CartPole-v1", "--preset=tiny", "--out=run")
    wherenext("runs", "report", "run", "--out=curves.html")
    wherenext("runs", "report", "run", "--out=curves.html")
    Path("mine.csv").write_text("a,b\n1,2\n")
    assert "mine.csv: this is there already" in wherenext.refusal("runs", "report", "run", "--out=mine.html")
    assert Path("mine.csv").read_text() == "a,b\n1,2\n"
