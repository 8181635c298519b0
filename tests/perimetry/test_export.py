"""The exported step gives the exams that `Exam` does."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
import pytest

from wherenext.perimetry import Exam, Status
from wherenext.perimetry.core import draws as chance
from wherenext.perimetry.core.grid import GRID_24_2
from wherenext.perimetry.simulation.cohort import synthetic_cohort
from wherenext.perimetry.simulation.observers import OBSERVERS, Observer
from wherenext.perimetry.training.export.seeding import keys_of

ROOT = Path(__file__).resolve().parents[2]
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from wherenext.cli import main; sys.exit(main())"
RANGE = 3, 38
TRUTH = GRID_24_2.to_points(synthetic_cohort().fields[1])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The file, and the finished command. It has a process of its own, in which torch can't be imported."""
    folder = tmp_path_factory.mktemp("exported")
    flags = "--db-range", *map(str, RANGE), "--out", folder, "--json"
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, "perimetry", "export", *flags], capture_output=True)
    assert done.returncode == 0, done.stderr
    return folder / "exam.onnx", done


@pytest.fixture(scope="module")
def session(exported):
    return opened(exported[0])


def opened(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(Path(path).read_bytes(), options)


class Embedded:
    """The graph's side of an exam."""

    def __init__(self, session, seed, eye="OD", age=np.nan, previous=(np.nan,) * 54):
        self.session, self.out = session, {"next_state": np.zeros(session.get_inputs()[0].shape, np.float32)}
        self.constants = {
            "seed": np.int64([seed]),
            "age": np.float32([age]),
            "left_eye": np.array([eye == "OS"]),
            "previous": np.float32(previous),
        }
        self.call(1)  # the first answer is to be ignored

    def call(self, answer, ms=None):
        inputs = {"state": self.out["next_state"], "answer": np.int64([answer])} | self.constants
        values = self.session.run(None, inputs | ({} if ms is None else {"response_ms": np.float32([ms])}))
        self.out = {output.name: value for output, value in zip(self.session.get_outputs(), values, strict=True)}

    def assert_holds(self, field):
        for name in ("threshold", "low", "high", "complete", "false_positive_rate", "false_negative_rate", "reliable"):
            np.testing.assert_allclose(self.out[name], np.float64(getattr(field, name)), atol=2e-3, err_msg=name)
        assert list(Status)[self.out["status"][0]] == field.status


@pytest.mark.parametrize(
    ("patient", "observer", "voids"),
    [
        ({"seed": 0}, OBSERVERS["clinic"], 0),
        ({"seed": 2**32 - 1, "eye": "OS", "age": 71}, OBSERVERS["clinic"], 0.15),
        ({"seed": 2, "age": 45, "previous": np.where(np.arange(54) % 9, TRUTH + 3, np.nan)}, OBSERVERS["clinic"], 0),
        ({"seed": 3, "age": 60}, Observer(0.25, 0.15), 0),
        ({"seed": 4, "age": 60}, Observer(0.1, 0.05), 0),
    ],
    ids=["nothing known", "left eye that blinks", "follow-up", "unreliable", "doubtful"],
)
def test_whole_exams_agree(session, patient, observer, voids):
    assert_agree(Exam(db_range=RANGE, **patient), Embedded(session, **patient), observer, voids)


@pytest.mark.parametrize("away", [(), range(40, 60), range(30, 1000)], ids=["attentive", "a spell", "stops"])
def test_response_times_and_attention_agree(session, away):
    exam = Exam(db_range=RANGE, seed=8)
    assert_agree(exam, Embedded(session, seed=8), OBSERVERS["clinic"], 0, timed=True, away=away)
    assert (exam.status == Status.NO_ANSWERS) == (len(away) > 100)


@pytest.mark.parametrize("options", [{"strategy": "fast:learned", "minutes": 2}, {"assume": "ideal"}], ids=str)
def test_fixation_checks_fall_where_an_exams_do(wherenext, options):
    flags = [f"--{name}={value}" for name, value in options.items()]
    session = opened(wherenext.json("perimetry", "export", "--fixation-checks=8", *flags)["model"])
    for patient, blind_spot in (({"seed": 5, "eye": "OS"}, -50), ({"seed": 6}, 30)):
        exam, embedded = Exam(fixation_checks=8, **options, **patient), Embedded(session, **patient)
        assert_agree(exam, embedded, OBSERVERS["ideal"], 0.1, blind_spot)
        field = exam.result()
        assert field.fixation_checks == embedded.out["fixation_checks"] > 3
        assert field.fixation_losses == embedded.out["fixation_losses"] == field.fixation_checks * (blind_spot > 0)
        assert (field.reliable is False) == (field.status == Status.POOR_FIXATION) == (blind_spot > 0)


def assert_agree(exam, embedded, observer, voids, blind_spot=np.nan, timed=False, away=()):
    truth, rng = np.nan_to_num(TRUTH, nan=blind_spot), np.random.default_rng(0)
    while (stimulus := exam.ask()) is not None:
        assert embedded.out["stimulus"].tolist() == [stimulus.x, stimulus.y, stimulus.db]
        assert not embedded.out["stop"]
        void, seen = rng.random() < voids, rng.random() < observer.p_seen(truth[stimulus.point], stimulus.db)
        seen &= len(exam.result(partial=True).presentations) not in away if away else True
        lag = 0.05 * max(stimulus.db - truth[stimulus.point], -5) + rng.normal(0, 0.15)
        ms = min(round(500 * np.exp(lag)), 1500) if timed and seen else None
        exam.tell(seen, void=void, response_ms=ms)
        embedded.call(-1 if void else seen, ms)
    embedded.assert_holds(exam.result())

    last = embedded.out
    assert last["stop"] and np.isnan(last["stimulus"]).all()
    embedded.call(0)
    np.testing.assert_equal(embedded.out, last)


def test_a_budget_on_another_grid_ends_an_exam_of_nothing_but_voids(wherenext):
    session = opened(wherenext.json("perimetry", "export", "--grid=G", "--minutes=2", "--pace=1.5")["model"])
    embedded = Embedded(session, seed=0, previous=[np.nan] * 59)
    for _ in range(80):
        assert not embedded.out["stop"]
        embedded.call(-1)
    assert (embedded.out["stop"], embedded.out["complete"]) == (True, False)
    embedded.assert_holds(Exam(grid="G").result(partial=True))


@pytest.mark.parametrize("seed", [0, 1, 2**31, 2**32 - 1])
def test_keys_are_those_of_an_exam_to_the_bit(seed):
    keys = [chance.exam_keys(seed, [0], stream)[0] for stream in (0, 2)]
    assert (
        keys_of(np, np.int64([seed]), [0, 2]).tolist() == keys == keys_of(np, np.int64([seed - 2**40]), [0, 2]).tolist()
    )


def test_the_graph_keeps_the_inputs_outputs_and_opset_of_format_1(exported, session):
    assert [(part.name, part.type, part.shape) for part in session.get_inputs()[1:]] == [
        ("answer", "tensor(int64)", [1]),
        ("seed", "tensor(int64)", [1]),
        ("age", "tensor(float)", [1]),
        ("left_eye", "tensor(bool)", [1]),
        ("previous", "tensor(float)", [54]),
    ]
    assert [(part.name, part.type[7:-1], part.shape) for part in session.get_outputs()] == [
        ("next_state", "float", session.get_inputs()[0].shape),
        ("stimulus", "float", [3]),
        ("stop", "bool", [1]),
        *((name, "float", [54]) for name in ("threshold", "low", "high")),
        ("complete", "bool", [1]),
        *((name, "float", [1]) for name in ("false_positive_rate", "false_negative_rate", "reliable")),
        ("status", "int64", [1]),
    ]
    assert [part.name for part in session.get_overridable_initializers()] == ["response_ms"]
    model = onnx.load(exported[0])
    onnx.checker.check_model(model, full_check=True)
    assert [opset.version for opset in model.opset_import] == [18]
    assert not {node.op_type for node in model.graph.node} & {"If", "Loop"}


def test_the_example_needs_neither_torch_nor_wherenext(exported):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/embedding.md").read_text(), re.DOTALL)
    code = f"import sys; sys.modules.update(torch=None, wherenext=None)\n{example}"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=exported[0].parent, text=True)
    exam = Exam(eye="OS", age=62, seed=7, db_range=RANGE)
    while (stimulus := exam.ask()) is not None:
        exam.tell(stimulus.db <= 28)
    np.testing.assert_allclose(json.loads(printed.replace("nan", "NaN")), exam.result().threshold, atol=0.06)


def test_the_command_writes_one_file_and_only_its_json(exported):
    path, done = exported
    assert (json.loads(done.stdout), done.stderr) == ({"model": str(path)}, b"")
    assert list(path.parent.iterdir()) == [path]


def test_the_file_describes_itself_and_not_the_computer_that_made_it(exported, session):
    about = session.get_modelmeta().custom_metadata_map
    assert (about["format"], about["strategy"], about["db_range"]) == ("1", "standard", "[3, 38]")
    assert np.array_equal(json.loads(about["points"]), GRID_24_2.points)
    assert "not a medical device" in about["notice"]
    for trace in (str(ROOT), "site-packages", "step.py"):
        assert trace.encode() not in exported[0].read_bytes()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--strategy", "zest"], "zest can't be exported"),
        (["--strategy", "fast:learned", "--assume", "ideal"], "a learned policy knows only"),
        (["--db-range", 30, 10], "db_range must be"),
        (["--out", "exam.txt"], "ends in .onnx"),
    ],
)
def test_refusals(wherenext, flags, cause):
    assert cause in wherenext.refusal("perimetry", "export", *flags)
    assert not list(Path().iterdir())


def test_a_missing_extra_gives_the_command_that_installs_it(wherenext, monkeypatch):
    monkeypatch.setitem(sys.modules, "ndonnx", None)
    assert "pip install 'wherenext[clinic]'" in wherenext.refusal("perimetry", "export")
