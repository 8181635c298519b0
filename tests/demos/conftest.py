from fractions import Fraction

import av
import numpy as np
import pytest

from wherenext.cli import main
from wherenext.demos.assembly.script import Cast
from wherenext.demos.assembly.synthetic import synthetic_clips


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    assert main(["demos", "assemble", "--episodes=60", f"--out={folder}"]) == 0
    return folder


@pytest.fixture(scope="session")
def run(tmp_path_factory, drawn):
    folder = tmp_path_factory.mktemp("run")
    assert main(["demos", "train", str(drawn), "--preset=tiny", f"--out={folder}"]) == 0
    return folder


@pytest.fixture(scope="session")
def cast():
    return Cast.of(synthetic_clips(np.random.default_rng(0)), "figure1", "voice1", "fold1")


@pytest.fixture(scope="session")
def acted(cast):
    """Pictures of a drawn person who stands still, but for each `(start, end, movement)` in seconds."""

    def film(seconds, *moves):
        films = dict(cast.films)
        frames = films["wave"][:1].repeat(round(25 * seconds), 0)
        for start, end, move in moves:
            frames[25 * start : 25 * end] = np.resize(films[move], (25 * (end - start), 64, 64, 3))
        return frames

    return film


@pytest.fixture(scope="session")
def write_film():
    """Writes pictures at 25 a second, with a faint hiss."""

    def write(path, film):
        with av.open(path, "w") as file:
            video = file.add_stream("mpeg4", 25, width=film.shape[2], height=film.shape[1], options={"qmax": "2"})
            audio, rng = file.add_stream("mp2", 16_000, layout="mono"), np.random.default_rng(0)
            for number, pixels in enumerate(film):
                hiss = av.AudioFrame.from_ndarray(rng.normal(0, 90, (1, 640)).astype(np.int16), "s16", "mono")
                hiss.sample_rate, hiss.pts, hiss.time_base = 16_000, 640 * number, Fraction(1, 16_000)
                file.mux([*video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")), *audio.encode(hiss)])
            file.mux([*video.encode(), *audio.encode()])

    return write
