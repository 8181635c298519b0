"""Exams on strict protocol servers, which judge each flash by the light that it would make."""

import errno
import itertools
import json
import math
import re
import resource
import shlex
import socket
import stat
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from wherenext.cli import main
from wherenext.perimetry import read_fields

SCOTOMA = (-9, 9)
"""In the eye's own field, the one point with a threshold of 10 dB. The rest have 28."""


class Server:
    """Takes one client at a time. `faults` says what goes wrong at which presentation."""

    size, rounding_db = "III", 0.06

    def __init__(self, faults=None, **settings):
        vars(self).update(settings)
        self.faults, self.requests, self.shown, self.eyes, self.complaints = faults or {}, 0, [], [], []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"{self.kind}://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        assert not self.complaints

    def sees(self, x, y, asb):
        db = 10 * math.log10(10000 / asb)
        assert abs(db - round(db)) < self.rounding_db
        self.eyes.append(self.eye)
        self.shown.append((x, y, round(db)))
        blind = abs(y) == 3 and x == (-15 if self.eye == "left" else 15)
        return not blind and db < (10.5 if (x, y) == SCOTOMA else 28.5)

    def _serve(self):
        with suppress(OSError):
            while True:
                client, self.stage = self.listener.accept()[0], 0
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with suppress(OSError), client, client.makefile("rb") as lines:
                    for line in lines:
                        if not self._reply(client, line.decode()):
                            break

    def _reply(self, client, line):
        self.requests += (flash := "present" in line.casefold())
        fault = self.faults.get(self.requests) if flash else None
        try:
            reply = self.refusal if fault == "error" else self.answer(line)
        except Exception as error:
            self.complaints.append((line, error))
            return False
        if reply is None or fault == "drop":
            return False
        if callable(fault):
            fault()
        data = {"junk": "Starting up", "twice": f"{reply}\n{reply}"}.get(fault, reply).encode() + b"\r\n"
        for piece in [data[:3], data[3:-1], data[-1:]] if fault == "split" else [data]:
            client.sendall(piece)
            time.sleep(0.01 * (fault == "split"))
        return True


class Opi(Server):
    kind, max_lum, decimals, fov, view = "opi", 3193.2, 2.0, (70.0, 62.0), "STEREO"
    rounding_db = 0.1
    refusal = json.dumps({"error": True, "close": False, "msg": "the projector is busy"})

    def answer(self, line):
        request = json.loads(line)
        message = {"maxLum": self.max_lum, "viewMode": self.view, "fov": self.fov, "lumPrecision": self.decimals}
        error = False
        match request.pop("command"), self.stage:
            case "initialize", 0:
                assert set(request) == {"ip", "port"}
                self.stage, message = 1, "initialised"
            case "query", 1:
                self.stage, message, error = 2, "JOVP is not ready yet. Try again", True
            case "query", 2:
                message = json.dumps(message)
            case "setup", 2:
                assert request["eye"] == "both"
                self.stage, self.background = 3, request.get("bgLum", 10)
            case "present", 3:
                (x,), (y,), (lum,), (self.eye,) = (request.pop(key) for key in ("x", "y", "lum", "eye"))
                width = {"III": 0.43, "V": 1.72}[self.size]
                fixed = {"sx": [width], "sy": [width], "t": [200], "color1": [[1, 1, 1]]}
                assert request == fixed | {"stim.length": 1, "w": 1500}
                assert self.background < lum <= self.max_lum
                seen = self.sees(x, y, (round(lum, int(self.decimals)) - self.background) * math.pi)
                seen &= not self.fov or (abs(x) < self.fov[0] / 2 and abs(y) < self.fov[1] / 2)
                message = {"seen": seen if self.requests % 2 else int(seen), "time": 412}
            case "close", _:
                return None
            case unexpected:
                raise AssertionError(unexpected)
        return json.dumps({"error": error, "close": False, "msg": message})


class Octopus(Server):
    kind, refusal = "octopus", "-1|||0|||0|||0|||0"

    def answer(self, line):
        if found := re.fullmatch(r'OPI_INITIALIZE "[^"]+/" (left|right) [0-3] [0-3] ([01]) NA\n', line):
            self.stage, self.eye, self.zero = 1, found[1], 10000 if found[2] == "1" else 4000
            return "0"
        assert self.stage
        if line.startswith("OPI_GET_CONSTANT "):
            return {"STIM_WHITE": "7", "BG_10": "1000,0", "BG_WHITE": "5", "FIX_CENTRE": "2"}[line.split()[1]]
        if re.fullmatch(r"OPI_SET_BACKGROUND 5 1000 2 \d+\n", line):
            self.stage = 2
            return "0"
        if line == "OPI_CLOSE\n":
            return None
        assert self.stage == 2
        size = {"III": 3, "V": 5}[self.size]
        pattern = rf"OPI_PRESENT_STATIC (-?\d+) (-?\d+) (\d+) {size} 200 1500 7 -?\d+ -?\d+\n"
        x, y, db = map(int, re.fullmatch(pattern, line).groups())
        return f"0|||{int(self.sees(x / 10, y / 10, self.zero * 10 ** (-db / 100)))}|||412,5|||0,1|||-0,2"


def flags(server, out="exam.jsonl"):
    return [
        "perimetry",
        "exam",
        "--perimeter",
        server.address,
        "--gap",
        "0",
        "0",
        "--eye=OS",
        "--strategy=zest",
        "--seed=0",
        f"--out={out}",
    ]


def answers(path="exam.jsonl"):
    lines = map(json.loads, Path(path).read_text().splitlines())
    return [(line["number"], line["x"], line["y"], line["db"], line["seen"]) for line in lines if "number" in line]


@pytest.mark.parametrize(
    ("make", "more", "brightest"),
    [(Opi, [], 0), (lambda: Opi(max_lum=1000), [], 6), (Octopus, [], 0), (Octopus, ["--scale=4000"], 4)],
)
def test_the_right_light_falls_in_the_right_place(wherenext, make, more, brightest):
    with make() as server:
        result = wherenext.json(*flags(server), *more)
    assert [answer[1:4] for answer in answers()] == server.shown
    assert json.loads(Path("exam.jsonl").read_text().splitlines()[0])["setup"]["db_range"] == [brightest, 40]
    field = dict(zip(map(tuple, result["points"]), result["threshold"], strict=True))
    assert field[9, 9] < 16 < 25 < field[-9, 9] < 32  # the result is in right-eye form
    assert (result["fixation_checks"], result["fixation_losses"]) == (10, 0)
    assert set(server.eyes) == {"left"}
    assert stat.S_IMODE(Path("exam.jsonl").stat().st_mode) == 0o600


def failure(capsys, *command):
    assert main(list(command)) == 1
    return capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("display", "more", "words"),
    [
        (
            {"fov": (40, 30)},
            [],
            "40 by 30 degrees, and the 24-2 grid needs 54.4 by 42.4; the grids that fit are: 10-2",
        ),
        ({"fov": (55, 43)}, ["--size=V"], "needs 55.7 by 43.7"),
        ({"fov": (60, 50)}, ["--grid=30-2"], "fit are: 24-2, 10-2, 24-2C"),
        ({"fov": (15, 15)}, [], "no named grid fits"),
        ({"fov": (0, "wide")}, [], "fov is [0, 'wide']"),
        ({"max_lum": 9}, [], "maxLum is 9"),
        ({"max_lum": 12, "decimals": 0}, [], "the perimeter shows only"),
        ({"view": "MONO"}, ["--eye=both"], "one eye at a time"),
    ],
)
def test_a_display_that_would_spoil_the_exam_is_refused(capsys, display, more, words):
    with Opi(**display) as server:
        assert words in failure(capsys, *flags(server), *more)
    assert not server.shown
    assert not list(Path().glob("*.jsonl"))


def test_stimuli_that_rounding_would_merge_or_blank_are_never_shown(wherenext):
    with Opi(decimals=0.0, rounding_db=0.5, view="MONO", fov=(55, 43)) as server:
        assert "cover the right eye" in wherenext.warnings(*flags(server))
    (test,) = read_fields("exam.jsonl")
    assert sum(test.threshold < 25) == 1  # the scotoma, and nothing at the edge
    # 30 dB adds 3.2 cd/m², which rounds to 3. 31 dB adds 2.5, which rounds to 3 as well.
    assert max(db for *_, db in server.shown) == 30
    assert json.loads(Path("exam.jsonl").read_text().splitlines()[0])["setup"]["db_range"] == [0, 30]


def test_a_result_says_if_any_flash_was_on_a_display_that_gave_no_field_of_view(wherenext, capsys):
    with Opi({5: "drop"}) as known, Opi({5: "drop"}, fov=None) as unknown:
        command = hinted(failure(capsys, *flags(known)))
        assert "field of view" not in wherenext("perimetry", "report", "exam.jsonl")
        failure(capsys, *command, "--perimeter", unknown.address)
        wherenext(*flags(unknown, "other.jsonl"))
        wherenext(*command)
    assert ["field of view is not known" in read_fields(f"{name}.jsonl")[0].caution for name in ("exam", "other")] == [
        True
    ] * 2


@pytest.mark.parametrize("kind", [Opi, Octopus])
def test_size_v_is_shown_and_recorded_and_gets_no_size_iii_norms(wherenext, kind):
    with kind(size="V") as server:
        assert "no norms for this stimulus" in wherenext(*flags(server), "--size=V", "--age=60")
    assert read_fields("exam.jsonl")[0].size == "V"
    assert "size III" in wherenext.refusal("perimetry", "exam", "--eye=OS", "--previous=exam.jsonl")


def hinted(error):
    return shlex.split(error.partition("To go on: wherenext ")[2])


def test_both_eyes_are_interleaved_and_resume_together_at_a_new_address(wherenext, capsys):
    with Opi({60: "drop"}) as first, Opi({20: "drop"}) as moved, Opi(fov=(40, 30)) as small:
        command = hinted(failure(capsys, *flags(first), "--eye=both"))
        refused = failure(capsys, *command, "--perimeter", small.address)
        assert ("field of view" in refused, hinted(refused), "--perimeter that suits" in refused) == (True, [], True)
        command = hinted(failure(capsys, *command, "--perimeter", moved.address))
        right, left = wherenext.json(*command)["exams"]
    assert first.requests == 60
    assert sum(one != other for one, other in itertools.pairwise(first.eyes)) > 10
    shown = list(zip(first.eyes[:-1] + moved.eyes, first.shown[:-1] + moved.shown, strict=True))
    del shown[59 + 19]  # whose answer was lost
    for result, side, scotoma in ((right, "right", (-9, 9)), (left, "left", (9, 9))):
        assert [answer[1:4] for answer in answers(result["exam"])] == [flash for eye, flash in shown if eye == side]
        field = dict(zip(map(tuple, result["points"]), result["threshold"], strict=True))
        assert field[scotoma] < 16 < 25 < field[-scotoma[0], 9]
        assert (result["fixation_checks"], result["fixation_losses"]) == (10, 0)
    with Opi({1: "drop"}) as server:  # the next patient's visit, with the same flags
        failure(capsys, *flags(server, "other.jsonl"), "--eye=both")
    Path("other-OS.jsonl").write_text(
        Path("other-OS.jsonl").read_text().replace(*(end.address[-5:] for end in (server, first)))
    )
    for other in ("other-OS.jsonl", right["exam"]):
        assert "two of a visit" in wherenext.refusal("perimetry", "exam", "--resume", right["exam"], "--resume", other)
    assert "one eye at a time" in wherenext.refusal("perimetry", "exam", "--perimeter=octopus", "--eye=both")


def test_a_file_that_cannot_grow_is_named_with_the_way_on(wherenext):
    command = ["perimetry", "exam", "--strategy=zest", "--seed=0"]
    limited = subprocess.run(
        [sys.executable, "-B", "-m", "wherenext", *command, "--out=exam.jsonl"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000)),
        capture_output=True,
        text=True,
    )
    error = limited.stderr.splitlines()[-1]
    assert (limited.returncode, error.startswith("error: exam.jsonl: file too large")) == (1, True)
    wherenext(*hinted(error))
    wherenext(*command, "--out=whole.jsonl")
    assert answers() == answers("whole.jsonl")


def test_a_full_disk_is_named_and_the_resumed_file_is_private(wherenext, capsys, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with Opi({5: lambda: monkeypatch.setattr("os.fsync", full)}) as server:
        error = failure(capsys, *flags(server))
        assert error.startswith("error: exam.jsonl: no space left on device. Make room on the disk. ")
        monkeypatch.setattr("os.fsync", lambda _: None)
        Path("exam.jsonl").chmod(0o644)  # as the last release left it
        wherenext(*hinted(error))
    assert stat.S_IMODE(Path("exam.jsonl").stat().st_mode) == 0o600


def test_a_file_that_is_moved_or_replaced_in_mid_exam_is_written_again_whole(wherenext):
    file = Path("exam.jsonl")
    with Opi({10: lambda: file.rename("moved.jsonl"), 20: lambda: file.write_text("mine")}) as server:
        assert "the whole exam is now in exam-2.jsonl" in wherenext.warnings(*flags(server))
    assert (len(answers("moved.jsonl")), file.read_text()) == (9, "mine")
    assert [answer[1:4] for answer in answers("exam-2.jsonl")] == server.shown
    assert read_fields("exam-2.jsonl")[0].complete


@pytest.mark.parametrize("kind", [Opi, Octopus])
def test_no_fault_loses_an_answer_or_counts_one_twice(wherenext, capsys, kind):
    with kind() as server:
        wherenext(*flags(server, "clean.jsonl"))
    faults = {3: "split", 5: "error", 9: "drop", 20: lambda: time.sleep(1.9), 30: "junk", 40: "twice"}
    with kind(faults | dict.fromkeys([50, 51, 52], "error")) as server:
        command = [*flags(server), "--timeout=0.3"]
        for cause in ("the link dropped", "no whole reply", "makes no sense", "two replies", "refused"):
            assert main(command) == 1
            error = capsys.readouterr().err
            assert cause in error
            assert "--resume exam.jsonl" in error
            command = [
                "perimetry",
                "exam",
                "--resume=exam.jsonl",
                "--gap",
                "0",
                "0",
                f"--timeout={0.3 if 'dropped' in cause else 5}",
            ]
        wherenext(*command)
    assert answers() == answers("clean.jsonl")


def test_a_killed_exam_goes_on_from_its_last_answer(wherenext):
    with Opi({25: lambda: process.kill()}) as server:
        process = subprocess.Popen([sys.executable, "-m", "wherenext", *flags(server)], stderr=subprocess.DEVNULL)
        process.wait(60)
        assert len(answers()) == 24
        with Path("exam.jsonl").open("a") as file:
            file.write('{"number":25,"x":-')
        assert "Unfinished" in wherenext("perimetry", "report", "exam.jsonl")
        assert "in use" in wherenext.refusal(*flags(server))
        assert "as it began" in wherenext.refusal("perimetry", "exam", "--resume=exam.jsonl", "--perimeter=simulated")
        wherenext("perimetry", "exam", "--resume=exam.jsonl", "--gap", 0, 0)
    assert [answer[1:4] for answer in answers()] == server.shown[:24] + server.shown[25:]


def test_the_gap_between_flashes_varies(wherenext, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    with Octopus() as server:
        wherenext("perimetry", "exam", "--perimeter", server.address, "--eye=OD", "--strategy=four-two")
    gaps = [wait for wait in waits if wait]
    assert 0.3 <= min(gaps) < 0.4 < 0.8 < max(gaps) <= 0.9


@pytest.mark.parametrize("strategy", ["standard", "full-threshold", "rlperi"])
def test_a_simulated_exam_resumes_as_if_unbroken(wherenext, strategy):
    whole = wherenext.json("perimetry", "exam", "--strategy", strategy, "--eye=left", "--seed=3", "--out=exam.jsonl")
    Path("exam.jsonl").write_text("".join(Path("exam.jsonl").read_text().splitlines(keepends=True)[:60]))
    assert wherenext.json("perimetry", "exam", "--resume=exam.jsonl") == whole


def test_another_grid_and_a_dim_device(wherenext):
    assert (
        len(wherenext.json("perimetry", "exam", "--strategy=zest", "--grid=10-2", "--out=a.jsonl")["threshold"]) == 68
    )
    dim = wherenext.json("perimetry", "exam", "--db-range", 17, 40, "--seed=0", "--out=b.jsonl")
    assert min(high for high, below in zip(dim["high"], dim["below_range"], strict=True) if below) >= 17


def test_an_earlier_exam_shortens_the_next(wherenext):
    first = wherenext.json("perimetry", "exam", "--seed=0", "--out=first.jsonl")
    assert (
        wherenext.json("perimetry", "exam", "--seed=0", "--previous=first.jsonl")["presentations"]
        < first["presentations"]
    )
    wherenext("perimetry", "exam", "--seed=1", "--strategy=zest", "--out=both/other.jsonl")
    Path("both/first.jsonl").write_bytes(Path("first.jsonl").read_bytes())
    assert "of patient Bob" in wherenext.refusal("perimetry", "exam", "--id=Bob", "--previous=both")
    assert "no OS field" in wherenext.refusal("perimetry", "exam", "--eye=OS", "--previous=first.jsonl")


def test_a_monitor_takes_its_history_from_files_and_resumes_without_them(wherenext):
    exam = "perimetry", "exam", "--strategy=fast"
    for name, *more in (["a"], ["left", "--eye=OS"], ["ann", "--id=Ann"]):
        wherenext(*exam, "--seed=1", f"--out={name}.jsonl", *more)
    assert "several patients" in wherenext.refusal(*exam, "--history", "a.jsonl", "ann.jsonl")
    assert "of patient Bob" in wherenext.refusal(*exam, "--history=ann.jsonl", "--id=Bob")
    assert "either" in wherenext.refusal(*exam, "--history=a.jsonl", "--previous=a.jsonl")
    assert "unexpected" in wherenext.refusal(*exam, "a.jsonl")
    wherenext(*exam, "--seed=2", "--out=c.jsonl")
    monitor = "perimetry", "exam", "--strategy=monitor", "--seed=3"
    whole = wherenext.json(*monitor, "--history", "a.jsonl", "c.jsonl", "left.jsonl", "--out=exam.jsonl")
    lines = Path("exam.jsonl").read_text().splitlines(keepends=True)
    assert len(json.loads(lines[0])["setup"]["earlier"]) == 2
    assert wherenext.json(*monitor)["threshold"] != whole["threshold"]
    Path("exam.jsonl").write_text("".join(lines[:60]))
    for name in "ac":
        Path(f"{name}.jsonl").unlink()
    assert wherenext.json("perimetry", "exam", "--resume=exam.jsonl") == whole


def test_a_simulated_exam_is_no_patients_history(wherenext):
    wherenext("perimetry", "exam", "--strategy=zest", "--eye=OS", "--id=Ann", "--out=simulated.jsonl")
    with Opi() as server:
        for flag in ("--history", "--previous"):
            assert "no patient's history" in wherenext.refusal(*flags(server), flag, "simulated.jsonl")
        wherenext(*flags(server, "real.jsonl"), "--id=ANN ")
        said = wherenext.warnings(*flags(server), "--history", "simulated.jsonl", "real.jsonl")
    assert "leaves out 1 test (simulated" in said
    (used,) = json.loads(Path("exam.jsonl").read_text().splitlines()[0])["setup"]["earlier"]
    assert used["threshold"] == json.loads(Path("real.jsonl").read_text().splitlines()[-1])["result"]["threshold"]


def test_a_bad_setup_is_refused_before_the_perimeter_is_touched(wherenext):
    with Octopus() as server:
        for flag, cause in {"--strategy=zist": "did you mean zest", '--settings-folder=a" left': "quote"}.items():
            assert cause in wherenext.refusal(*flags(server), flag)
        assert "which eye" in wherenext.refusal("perimetry", "exam", "--perimeter", server.address)
    assert not hasattr(server, "stage")
    assert not Path("exam.jsonl").exists()
