"""A plain install has neither torch nor TensorBoard. `benchmarks/install.py` checks a real one."""

import subprocess
import sys
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "samples/perimetry"


def printed(code):
    absent = "import sys; sys.modules.update(torch=None, tensorboard=None, array_api_compat=None)\n"
    done = subprocess.run([sys.executable, "-c", code.replace("ABSENT", absent)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


def test_an_exam_loads_nothing_that_is_slow_to_import():
    out, _ = printed("import sys; from wherenext.perimetry import Exam; Exam().ask(); print(*sys.modules)")
    assert not set(out.split()) & {"torch", "scipy", "matplotlib", "rich", "typer"}


def test_every_strategy_runs_and_what_trains_says_what_to_install():
    out, err = printed(f"""ABSENT
from wherenext.cli import main
from wherenext.perimetry import Exam
from wherenext.perimetry.strategies.registry import BUILT_IN
print(sum(Exam(name).ask() is not None for name in [*BUILT_IN, r"{SAMPLES / "rlperi"}"]) - len(BUILT_IN))
print(main(["perimetry", "train", r"{SAMPLES / "eyes.csv"}"]), main(["runs", "resume", r"{SAMPLES / "belief"}"]))
print(main(["control", "train", "CartPole-v1"]), main(["perimetry", "compare", "--device=cuda"]))
""")
    assert out.split() == ["1", "2", "2", "2", "2"]
    extras = [line.partition("pip install 'wherenext[")[2].partition("]")[0] for line in err.splitlines()]
    assert extras == ["train", "train", "control", "train"]
    assert not list(Path().iterdir())
