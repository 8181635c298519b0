"""The manual's examples run as they are written."""

import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[1] / "docs"


def run_examples(page, wherenext, extra=lambda command: []):
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
            assert program == "wherenext"
            wherenext(*arguments, *extra(arguments))
    return names


def test_tuning(wherenext):
    names = run_examples("tuning.md", wherenext)
    assert abs(names["study"].best_params["layers"] - 4) <= 1
    assert names["search"].result().score < 0.1
    assert names["classes"] == list("0123456789")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_histology(wherenext, monkeypatch):
    """With the real encoder, which is downloaded once, but on fewer images and steps."""
    monkeypatch.setenv("WHERENEXT_CACHE", "cache")
    shorter = {"plant": ["--count=16"], "train": ["--steps=100"], "compare": ["--preset=tiny", "--folds=2"]}
    names = run_examples("histology.md", wherenext, lambda command: shorter.get(command[1], []))
    assert names["diagnosis"].best_guess == "dots"
    assert Path("reports/histology-compare.html").exists()


def test_exams_and_studies(wherenext, monkeypatch):
    monkeypatch.setattr("wherenext.study.intervals.RESAMPLES", 20)
    assert run_examples("exams.md", wherenext)["field"].complete
    assert [row["strategy"] for row in run_examples("studies.md", wherenext)["comparison"].table()][-1] == "mine"


def test_perimetry(wherenext):
    assert "upper nasal" in run_examples("perimetry.md", wherenext)["trend"].verdict
    assert all(Path(name).exists() for name in ("fields.csv", "printout.html", "indices.csv"))


def test_control(wherenext):
    names = run_examples("control.md", wherenext, lambda command: ["--preset=tiny"] * (command[1] == "train"))
    assert names["policy"].act([0, 0, 0.1, 1]) == 1  # a pole that falls to the right
    assert Path("balance.onnx").exists()


def test_demos(wherenext):
    shorter = {"assemble": ["--episodes=10"], "train": ["--steps=5"]}
    agent = run_examples("demos.md", wherenext, lambda command: shorter.get(command[1], []))["agent"]
    assert agent.ask() == "wait"
    assert (
        Path("reports/demos-run.decisions.csv").read_text().splitlines()[1] == "10.0,prompt,3,camera microphone,,True"
    )


def test_the_clinic(wherenext):
    run_examples("devices.md", wherenext)
    assert Path("reports/printout-P-017-OS-synthetic.pdf").exists()
