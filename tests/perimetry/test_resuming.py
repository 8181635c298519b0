"""Unfinished exams and runs of release 0.1.0 open and go on, with its weights or with any others."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from safetensors.numpy import load_file

from wherenext import InputError
from wherenext.perimetry import Exam, compare, indices, read_fields
from wherenext.perimetry.clinic.server.app import application
from wherenext.perimetry.clinic.server.clinic import Clinic
from wherenext.perimetry.clinic.server.guard import Token
from wherenext.perimetry.clinic.server.store import Store
from wherenext.perimetry.clinic.server.worker import Worker
from wherenext.perimetry.core.population import BUNDLED
from wherenext.perimetry.strategies import checkpoints
from wherenext.runs.checkpoint import load_checkpoint, save_checkpoint

SAMPLES = Path(__file__).parents[1] / "samples/perimetry"
RELEASED = json.loads((SAMPLES / "released.json").read_text())
UNCHANGED = ["zest", "full-threshold", "rlperi", "rlperi-run"]
TRAINED = [name for name in RELEASED if name not in ("zest", "full-threshold")]


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))


@pytest.fixture
def later_release(monkeypatch):
    """Every weight has 5% noise, locations are drawn with other odds, and fixation checks come at other times."""
    rng = np.random.default_rng(0)

    def perturbed(path, tensors):
        checkpoint = load_checkpoint(path, tensors=tensors)
        noisy = {name: weight * rng.normal(1, 0.05, weight.shape) for name, weight in checkpoint["network"].items()}
        fixed = {name: weight for name, weight in checkpoint["network"].items() if name.endswith("summaries")}
        return checkpoint | {"network": noisy | fixed}

    monkeypatch.setattr(checkpoints, "load_checkpoint", perturbed)
    monkeypatch.setattr("wherenext.perimetry.strategies.wholefield.engine._LEAST_GAIN", 0.5)
    monkeypatch.setattr("wherenext.perimetry.core.fixation._SPAN", 170)
    checkpoints._load.cache_clear()
    yield
    checkpoints._load.cache_clear()


@pytest.fixture
def server():
    with closing(Store(Path("unfinished.sqlite"))) as store, closing(Worker()) as worker:
        app = application(Clinic(store, {}, most_open=20), worker, Token.of("secret"))
        client = TestClient(app, headers={"authorization": "Bearer secret"})
        yield client, {exam["patient"]: f"/api/exams/{exam['id']}" for exam in client.get("/api/exams").json()}


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def gap(thresholds, others):
    return np.nanmax(abs(np.array(thresholds, dtype=float) - np.array(others, dtype=float)))


@pytest.mark.parametrize("name", UNCHANGED)
def test_a_file_goes_on_as_the_release_would_have_taken_it(wherenext, name):
    result = wherenext.json("perimetry", "exam", "--resume", f"unfinished/{name}.jsonl")
    assert result["presentations"] == RELEASED[name]["presentations"]
    apart = abs(np.array(result["threshold"], dtype=float) - np.array(RELEASED[name]["threshold"], dtype=float))
    # That run's prior is flat in places, so a mode can be a tie, which each processor's rounding breaks its own way.
    assert (apart >= 0.02).sum() <= (name == "rlperi-run")
    assert np.nanmax(apart) <= 1


def test_a_database_goes_on_as_the_release_would_have_taken_it(server):
    client, exams = server
    assert exams.keys() == RELEASED.keys()
    for name in UNCHANGED:
        assert client.get(exams[name]).json()["stimulus"] == RELEASED[name]["served_next"], name
        so_far = client.get(f"{exams[name]}/result?partial=true").json()
        assert gap(so_far["threshold"], RELEASED[name]["served_so_far"]) < 0.02
    with closing(sqlite3.connect("unfinished.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


@pytest.mark.parametrize("name", TRAINED)
def test_a_file_outlives_a_change_of_weights_and_rules(wherenext, later_release, name):
    path = f"unfinished/{name}.jsonl"
    heading, *answers = lines(path)
    (so_far,) = read_fields(path)
    assert np.nanmean(abs(so_far.threshold.clip(0) - np.array(RELEASED[name]["so_far"], dtype=float))) < 1.5
    assert "Unfinished" in indices(so_far).notices[0]

    result = wherenext.json("perimetry", "exam", "--resume", path)
    assert lines(path)[1:61] == answers
    assert result["complete"]
    assert result["threshold"] != RELEASED[name]["threshold"]
    truth = [db for _, _, db in heading["perimeter"]["truth"]]
    assert np.mean(abs(np.array([db for db in result["threshold"] if db is not None]) - truth)) < 4


def test_a_database_outlives_a_change_of_weights_and_rules(server, later_release):
    client, exams = server
    for name in TRAINED:
        so_far = client.get(f"{exams[name]}/result?partial=true").json()
        assert (so_far["presentations"], so_far["complete"]) == (30, False)
        assert client.post(f"{exams[name]}/answers", json={"number": 31, "seen": True}).json()["answered"] == 31
    assert client.get(f"{exams['standard']}/printout").status_code == 409
    assert "Unfinished" in client.get(f"{exams['standard']}/printout?partial=true").text


def test_an_unfinished_exam_prints_as_that_and_stays_out_of_a_folders_series(wherenext):
    (found,) = wherenext.json("perimetry", "report", "unfinished/standard.jsonl")["results"]
    assert "Unfinished" in found["notices"][0]
    assert "Unfinished" in Path(found["report"]).read_text()
    one = "unfinished/standard.jsonl"
    for command in (
        ["report", "unfinished"],
        ["convert", one, "--out=x.csv"],
        ["exam", "--previous", one],
        ["compare", one],
    ):
        assert "isn't finished" in wherenext.refusal("perimetry", *command)
    with pytest.raises(InputError, match="unfinished or was cut short"):
        compare(read_fields(one), ["zest"])


def test_an_unfinished_exam_is_left_out_of_a_trend(wherenext):
    wherenext("perimetry", "exam", "--age=60", "--id=P", "--seed=1", "--out=whole.jsonl")
    heading, *rest = Path("whole.jsonl").read_text().splitlines(keepends=True)
    started = json.loads(heading)["started"][:4]
    for year in (2001, 2002, 2003):
        Path(f"{year}.jsonl").write_text(
            heading.replace(started + "-", f"{year}-") + "".join(rest[: -3 if year == 2002 else None])
        )
    (found,) = wherenext.json("perimetry", "report", "2001.jsonl", "2002.jsonl", "2003.jsonl")["results"]
    assert found["md_slope"] is None
    assert "The trend leaves out 1 of 3 tests" in found["notices"][-1]


def test_an_exam_whose_run_is_gone_names_both(wherenext):
    shutil.rmtree("belief")
    for command in (["report"], ["exam", "--resume"]):
        assert "'./belief' is neither" in wherenext.refusal("perimetry", *command, "unfinished/belief-run.jsonl")


def test_a_file_records_what_began_it_and_what_ended_it(wherenext):
    now = {"release": version("wherenext")}
    now["weights_sha256"] = hashlib.sha256((BUNDLED / "belief.safetensors").read_bytes()).hexdigest()
    wherenext("perimetry", "exam", "--strategy=fast", "--out=new.jsonl")
    wherenext("perimetry", "exam", "--resume=unfinished/fast.jsonl")
    for path, began in (("new.jsonl", now), ("unfinished/fast.jsonl", dict.fromkeys(now))):
        heading, *_, ending = lines(path)
        assert heading.items() >= (began | {"wherenext_exam": 2}).items()
        assert ending["result"].items() >= now.items()


def test_an_old_policy_keeps_its_belief():
    """A policy of release 0.1.0 runs on that release's belief, which this is the hash of."""
    assert Exam("./policy").result(partial=True).weights_sha256.startswith("cb9a88ac9799095f")


def resume(wherenext, run, steps):
    assert len(np.load(wherenext.json("runs", "inspect", run)["activations"])) > 5
    assert wherenext.json("runs", "resume", run, f"--steps={steps}", "--set=log_every=1")["steps"] == steps
    assert Exam(f"./{run}").ask() is not None


@pytest.mark.parametrize(("run", "steps", "loss"), [("belief", 63, 1.13969), ("rlperi", 160, 0.0074816)])
def test_a_resumed_run_reaches_the_loss_that_the_release_does(wherenext, run, steps, loss):
    resume(wherenext, run, steps)
    losses = [row["loss"] for row in lines(f"{run}/metrics.jsonl") if "loss" in row]
    assert losses[-1] == pytest.approx(loss, rel=1e-3)


def test_a_resumed_policy_goes_on_from_its_weights(wherenext):
    """It meets other patients than the release's, so its loss differs. Three steps move each weight only a little."""
    before = load_file("policy/checkpoints/latest.safetensors")
    resume(wherenext, "policy", 23)
    after = load_file("policy/checkpoints/latest.safetensors")
    weights = [name for name in before if name.startswith("/trainer/network/")]
    assert 0 < max(abs(after[name] - before[name]).max() for name in weights) < 0.01


def test_a_checkpoint_runs_with_the_settings_that_it_was_tuned_for(wherenext):
    def flashes():
        exam = Exam("new", seed=0)
        while (stimulus := exam.ask()) is not None:
            exam.tell(stimulus.db < 25)
        return len(exam.result().presentations)

    wherenext("perimetry", "train", "eyes.csv", "--preset=tiny", "--steps=2", "--set=practice_exams=2", "--out=new")
    checkpoint = load_checkpoint(path := Path("new/checkpoints/best.safetensors"), tensors=False)
    assert (checkpoint["about"]["architecture"], flashes() > 90) == (2, True)
    checkpoint["about"]["presets"]["standard"] |= {"cost": 1e6, "catch_trials": 0, "doubt": 1}
    save_checkpoint(path, checkpoint)
    assert flashes() in range(52, 60)  # each location once, and perhaps a check of attention
    checkpoint["about"]["architecture"] = 99
    save_checkpoint(path, checkpoint)
    with pytest.raises(InputError, match="architecture 99 is newer"):
        Exam("new")
