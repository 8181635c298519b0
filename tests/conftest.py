import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from wherenext.cli import main

settings.register_profile(
    "quick", max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data in ../shared/data")
    return folder


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def threads_used():
    """Torch has three threads. This holds each number of them that a network then runs on."""
    import torch

    from wherenext.runs.trainer import torch_threads

    counts = set()
    noting = torch.nn.modules.module.register_module_forward_hook(lambda *_: counts.add(torch.get_num_threads()))
    with noting, torch_threads(3):
        yield counts
        assert torch.get_num_threads() == 3


@dataclass
class Command:
    """Runs `wherenext` in this process."""

    capsys: pytest.CaptureFixture

    def __call__(self, *arguments):
        status, out, err = self._run(arguments)
        assert status == 0, err
        return out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def warnings(self, *arguments):
        """What a command that succeeds writes to standard error."""
        status, _, err = self._run(arguments)
        assert status == 0, err
        return err

    def refusal(self, *arguments):
        """The one line that bad input must get."""
        status, out, err = self._run(arguments)
        assert (status, out) == (2, "")
        (line,) = err.splitlines()
        return line

    def _run(self, arguments):
        """A slow command also draws a progress bar, which is left out."""
        status, (out, err) = main([str(argument) for argument in arguments]), self.capsys.readouterr()
        return status, out, "".join(line for line in err.splitlines(keepends=True) if "━" not in line)


@pytest.fixture
def wherenext(capsys):
    return Command(capsys)
