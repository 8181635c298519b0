"""What the first release wrote still opens. `samples/README.md` says what each sample is."""

import shutil
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import openpyxl
import pytest
from PIL import Image

from wherenext.demos import Agent
from wherenext.histology import Classifier
from wherenext.perimetry import Exam
from wherenext.perimetry.clinic.server.clinic import Clinic
from wherenext.perimetry.clinic.server.store import Store


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("samples"), tmp_path / "samples"))
    monkeypatch.setenv("WHERENEXT_CACHE", "cache")


def test_runs_are_listed(wherenext):
    runs = sorted(wherenext.json("runs", "list")["runs"], key=lambda run: run["kind"])
    assert [(run["kind"], run["learner"], run["step"], run["finished"]) for run in runs] == [
        ("control", "dqn", 200, True),
        ("histology", "wherenext", 40, True),
        ("tuning", "policy", 5, True),
    ]
    assert [run["score"] for run in runs[:2]] == pytest.approx([10, -0.11745], abs=1e-5)


def test_a_control_run_is_reported_evaluated_and_resumed(wherenext):
    def rewards():
        return np.load(wherenext.json("runs", "report", "runs/control", "--window=1")["npy"])["reward"]

    before = rewards()
    assert (len(before), *before[:4]) == (8, 11, 13, 23, 26)
    assert wherenext.json("control", "evaluate", "runs/control")["score"] == pytest.approx(9.6)
    assert wherenext.json("runs", "resume", "runs/control", "--steps=300")["steps"] == 300
    assert len(after := rewards()) > len(before)
    assert after[:8].tolist() == before.tolist()


def test_a_histology_run_predicts_and_resumes_on_its_own_images(wherenext):
    diagnoses = [Classifier("runs/histology").predict(f"tissue/{number}.png") for number in (0, 1)]
    assert [each.probabilities["malignant"] for each in diagnoses] == pytest.approx([0.149, 0.955], abs=0.01)
    resumed = wherenext.json("runs", "resume", "runs/histology", "--steps=42")
    assert (resumed["steps"], resumed["test"]["images"]) == (42, 2)
    assert resumed["score"] == pytest.approx(-0.112, abs=0.01)
    shutil.copyfile("tissue/2.png", "tissue/0.png")
    assert "has changed" in wherenext.refusal("runs", "resume", "runs/histology", "--steps=44")


def test_a_histology_run_goes_on_reading_its_tiffs_as_it_did(wherenext):
    """They state a resolution, which 0.1.0 didn't read from a striped file."""
    for path in Path("tissue").glob("*.png"):
        Image.open(path).save(path.with_suffix(".tif"), dpi=(101_600, 101_600))
    ledger = Path("runs/histology/specimens.json")
    ledger.write_text(ledger.read_text().replace(".png", ".tif"))
    assert wherenext.json("runs", "resume", "runs/histology", "--steps=42")["score"] == pytest.approx(-0.112, abs=0.01)
    labels = [Classifier("runs/histology", **given).predict("tissue/1.tif").label for given in ({}, {"mpp": 0.25})]
    assert labels == [None, "malignant"]


def test_a_histology_run_with_a_lesion_finder_predicts_and_resumes(wherenext):
    diagnoses = [Classifier("histology-2").predict(f"tissue/{number}.png") for number in (0, 1)]
    assert [(each.label, each.cautions) for each in diagnoses] == [("benign", ()), ("malignant", ())]
    assert wherenext.json("runs", "resume", "histology-2", "--steps=42")["steps"] == 42


def test_a_perimetry_model_gives_an_exam_on_its_own_grid():
    exam, shown = Exam("model", age=60, seed=0), set()
    while (stimulus := exam.ask()) is not None:
        shown.add((stimulus.x, stimulus.y))
        exam.tell(seen=stimulus.db <= (12 if stimulus.y > 0 else 30))
    assert shown == {(x, y) for x in (-9, -3, 3) for y in (9, 3, -3, -9)}
    assert exam.result().threshold == pytest.approx([12] * 6 + [30] * 6, abs=3.5)


def test_a_dataset_is_played_and_trained_on(wherenext):
    reward, found = 1, {}
    for part in ("training", "validation", "test"):
        env = gymnasium.make("wherenext/Greeting-v0", source="dataset", part=part)
        frame = env.reset(seed=0)[0]["rgb"]
        assert (frame.shape, frame[16, 4].tolist()) == ((32, 32, 3), [255] * 3)
        found[frame[0, 0, 0]] = env.step(reward)[1]
    assert found == {60: 1, 120: 0, 180: 1}
    tested = wherenext.json("demos", "train", "dataset", "--preset=tiny", "--steps=1")["test"]
    assert (tested["decisions"], tested["seconds"]) == (1, pytest.approx(0.4))


@pytest.mark.parametrize(("name", "action", "value"), [("wherenext", "end", 0.013569), ("flow", "reward", 0.051583)])
def test_a_demos_run_decides_as_it_did_and_resumes(wherenext, name, action, value):
    agent, rng, number = Agent(f"demos/{name}", deadline=1, voice=0), np.random.default_rng(0), 0
    while agent.ask() is not None:
        frame = np.full((32, 32, 3), 90, np.uint8)
        frame[12:20, number : number + 8] = 255
        agent.tell(number / 10, frame, rng.normal(0, 0.003 * 10 ** (number % 4 == 3), 800), 8000)
        number += 1
    (decision,) = agent.result()
    assert (decision.action, decision.values["reward"]) == (action, pytest.approx(value, abs=1e-5))
    assert wherenext.json("runs", "resume", f"demos/{name}", "--steps=32")["steps"] == 32
    assert wherenext.json("demos", "run", f"demos/{name}", "dataset", "--deadline=0.2")["decisions"]


def test_an_exams_file_gives_its_printout(wherenext):
    (found,) = wherenext.json("perimetry", "report", "exam.jsonl")["results"]
    assert (found["id"], found["eye"], found["date"]) == ("sample", "OS", "2026-12-25")
    assert found["md"] == pytest.approx(-2.16, abs=0.01)


def test_a_servers_database_gives_its_result_and_goes_on():
    with closing(Store(Path("exams.sqlite"))) as store:
        clinic = Clinic(store, {}, most_open=1)
        exams = {entry.finished: entry.id for entry, _ in store.entries()}
        outcome = clinic.outcome(exams[True], partial=False)
        assert (outcome.presentations, outcome.complete) == (12, False)
        assert clinic.answer(exams[False], 4, True, None).answered == 4


def test_a_later_releases_exam_is_refused_by_name(wherenext):
    Path("exam.jsonl").write_text(Path("exam.jsonl").read_text().replace('exam":1', 'exam":3,"new":0'))
    assert "format 3 is newer" in wherenext.refusal("perimetry", "report", "exam.jsonl")


def test_a_workbook_is_a_manifest_and_predictions_spare_other_files(wherenext):
    book = openpyxl.Workbook()
    for row in (["path"], ["tissue/0.png"], ["tissue/1.png"]):
        book.active.append(row)
    book.save("images.xlsx")
    Path("report.html").write_text("mine")
    predict = "histology", "predict", "runs/histology", "images.xlsx"
    assert "report.html: this is there already" in wherenext.refusal(*predict, "--out=.")
    wherenext(*predict, "--no-pictures")
    assert len(Path("predictions/predictions.csv").read_text().splitlines()) == 3
