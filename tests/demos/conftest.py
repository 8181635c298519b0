import pytest

from wherenext.cli import main


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    assert main(["demos", "assemble", "--episodes=100", f"--out={folder}"]) == 0
    return folder


@pytest.fixture(scope="session")
def run(tmp_path_factory, drawn):
    folder = tmp_path_factory.mktemp("run")
    assert main(["demos", "train", str(drawn), "--preset=tiny", f"--out={folder}"]) == 0
    return folder
