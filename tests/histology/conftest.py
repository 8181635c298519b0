import os

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from wherenext.cli import main


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHERENEXT_CACHE", os.fspath(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr("wherenext.study.intervals.RESAMPLES", 100)


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a narrow ResNet with random weights, laid out as timm publishes them."""
    folder, generator, weights = tmp_path_factory.mktemp("encoder"), torch.Generator().manual_seed(0), {}

    def convolution(name, norm, inputs, outputs, size):
        weights[f"{name}.weight"] = torch.randn(outputs, inputs, size, size, generator=generator) / size / inputs**0.5
        weights.update({f"{norm}.{key}": v.clone() for key, v in torch.nn.BatchNorm2d(outputs).state_dict().items()})

    convolution("conv1", "bn1", 3, 16, 7)
    for stage in range(1, 5):
        block = f"layer{stage}.0"
        convolution(f"{block}.conv1", f"{block}.bn1", 16, 16, 3)
        convolution(f"{block}.conv2", f"{block}.bn2", 16, 16, 3)
        if stage > 1:
            convolution(f"{block}.downsample.0", f"{block}.downsample.1", 16, 16, 1)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text('{"architecture": "resnet"}')
    return folder


@pytest.fixture(scope="session")
def save_tissue():
    """Saves noise about a colour, which depends on the path and on any file that it replaces, and on no other test."""

    def save(path, colour=(200, 120, 180), size=(128, 112)):
        rng = np.random.default_rng([path.exists(), *(path.name if path.is_absolute() else path.as_posix()).encode()])
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.clip(rng.normal(colour, 20, (*size[::-1], 3)), 0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(path)
        return path

    return save


@pytest.fixture(scope="session")
def stained(tmp_path_factory, save_tissue):
    """A manifest of 12 cases of 2 images, whose colour gives their class."""
    folder, rows = tmp_path_factory.mktemp("stained"), ["path,label,case"]
    for index in range(24):
        label, colour = [("benign", (220, 150, 190)), ("malignant", (120, 80, 170))][index // 2 % 2]
        save_tissue(folder / f"{index}.png", colour)
        rows.append(f"{index}.png,{label},case {index // 2}")
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder


@pytest.fixture(scope="session")
def run(tmp_path_factory, stained, encoder):
    """Ours, trained on `stained`, with glimpses of 18 pixels."""
    out = tmp_path_factory.mktemp("run")
    assert main(["histology", "train", str(stained), f"--encoder={encoder}", "--steps=40", f"--out={out}"]) == 0
    return out
