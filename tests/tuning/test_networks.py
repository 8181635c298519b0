import csv
import gzip
import json
import struct
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from PIL import Image

from wherenext import InputError
from wherenext.cli import main
from wherenext.tuning import load_network
from wherenext.tuning.networks.datasets import Images, read_dataset
from wherenext.tuning.networks.environment import published_network, published_recipe
from wherenext.tuning.networks.fitting import Diverged, as_tensor, fit
from wherenext.tuning.networks.trials import hopeless

RNG = np.random.default_rng(0)
LABELS = np.arange(60) % 3
GREY = (RNG.integers(60, size=(60, 28, 28)) + 90 * LABELS[:, None, None]).astype(np.uint8)
COLOUR = RNG.integers(256, size=(60, 32, 32, 3), dtype=np.uint8)
GOOD = np.array([-1.3, -7, -0.05, 4, -6, -6, 0.1, 1, *[0] * 12], np.float32)


def env(**arguments):
    return gymnasium.make("wherenext/CNNTraining-v0", **arguments).unwrapped


@pytest.fixture
def shades():
    np.savez("shades.npz", x_train=GREY[:50], y_train=LABELS[:50], x_test=GREY[50:], y_test=LABELS[50:])
    return "shades.npz"


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_the_environment_passes_gymnasiums_checks():
    check_env(env(epochs=1, sizes=(20, 40)), skip_render_check=True)


def test_rewards_follow_the_best_so_far_and_a_diverged_trial_scores_nothing():
    digits = env(epochs=3, trials=3)
    assert digits.reset(seed=0)[0].tolist() == [1797 - 359, 0]
    (_, accuracy), reward, over, *_ = digits.step(GOOD)
    assert accuracy > 0.85
    assert reward == pytest.approx(10 * accuracy + (10 * accuracy) ** 2)
    wild = np.array([0, -7, 0, 2, 1, 1, *GOOD[6:]], np.float32)
    observation, again, over, _, info = digits.step(wild)
    assert (observation[1], again, over, info) == (0, reward, False, {"diverged": True})
    assert digits.step(wild)[2]


def test_validation_is_the_last_fifth_and_is_never_trained_on():
    """Only the last fifth has the third class."""
    labels = np.r_[np.arange(48) % 2, [2] * 12]
    np.savez(
        "set.npz",
        x_train=(90 * labels[:, None, None] + 0 * GREY).astype(np.uint8),
        y_train=labels,
        x_test=GREY,
        y_test=LABELS,
    )
    own = env(data="set.npz")
    assert own.reset(seed=0)[0][0] == 48
    assert own.step(GOOD)[0][1] == 0
    large = Images(np.zeros((60_000, 1, 1, 1), np.uint8), np.zeros(60_000, np.int64))
    assert [len(part) for part in type(read_dataset("set.npz"))("", [], large, large).hold_out()] == [50_000, 10_000]


def test_an_action_means_the_published_network():
    network = published_network([1, 0.5] * 5 + [1, 1, 0, 0.49], (28, 28, 1), 10)
    shapes = [tuple(layer.weight.shape) for layer in network if hasattr(layer, "weight")]
    assert shapes == [(128, 1, 3, 3), *[(128, 128, 3, 3)] * 4, (1024, 128), (10, 1024)]
    assert network(torch.zeros(2, 1, 28, 28)).shape == (2, 10)
    assert published_network([0, 1] + [0] * 12, (28, 28, 1), 10)[0].out_channels == 1


def test_training_is_nesterov_sgd_with_both_penalties_on_weights_and_biases():
    images, recipe = Images(GREY[:8, :4, :4, None], LABELS[:8]), published_recipe([-1, -7, -0.1, 3, -2, -1])
    ours, theirs = (published_network([0] * 14, (4, 4, 1), 3) for _ in range(2))
    theirs.load_state_dict(ours.state_dict())
    optimiser, steps = (
        torch.optim.SGD(theirs.parameters(), 0.1, 10**-0.1, nesterov=True),
        fit(ours, recipe, images, RNG),
    )
    assert published_recipe([-1, -2, 0, 3, 0, 0]).rate(300) == pytest.approx(0.1 / 4)
    for _ in range(4):
        next(steps)
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(theirs(as_tensor(images)), torch.tensor(images.labels))
        (loss + sum(0.01 * w.abs().sum() + 0.1 * w.square().sum() for w in theirs.parameters())).backward()
        optimiser.step()
    assert all(torch.allclose(*pair, atol=1e-5) for pair in zip(ours.parameters(), theirs.parameters(), strict=True))


def test_the_official_files_give_the_images_that_were_put_in_them():
    for folder in ("mnist", "cifar10/cifar-10-batches-bin", "cifar100"):
        Path(folder).mkdir(parents=True)
    Path("mnist/train-images-idx3-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">4I", 2051, 60, 28, 28) + GREY.tobytes())
    )
    Path("mnist/train-labels.idx1-ubyte").write_bytes(struct.pack(">2I", 2049, 60) + bytes(LABELS.tolist()))
    planes = [image.transpose(2, 0, 1).tobytes() for image in COLOUR]
    rows = [bytes([label]) + image for label, image in zip(LABELS, planes, strict=True)]
    for name, part in {"data_batch_1": rows[:30], "data_batch_2": rows[30:], "test_batch": rows[:5]}.items():
        Path(f"cifar10/cifar-10-batches-bin/{name}.bin").write_bytes(b"".join(part))
    Path("cifar100/train.bin").write_bytes(b"".join(b"\x07" + row for row in rows))
    for folder, pixels, tests in (("mnist", GREY[..., None], 0), ("cifar10", COLOUR, 5), ("cifar100", COLOUR, 0)):
        dataset = read_dataset(folder)
        assert np.array_equal(dataset.training.pixels, pixels)
        assert (dataset.training.labels.tolist(), len(dataset.test)) == (LABELS.tolist(), tests)

    Path("cifar100/train.bin").write_bytes(rows[0])
    with pytest.raises(InputError, match="cut short"):
        read_dataset("cifar100")


def test_arrays_as_people_save_them_give_the_same_dataset():
    pixels = COLOUR.copy()
    np.savez("clean.npz", x_train=pixels, y_train=LABELS)
    np.savez_compressed("torch.npz", X_train=pixels.transpose(0, 3, 1, 2) / 255, Y_train=np.eye(3)[LABELS])
    np.savez("plain.npz", images=pixels.astype(np.float32), labels=LABELS[:, None].astype(float))
    assert len({read_dataset(f"{name}.npz").digest() for name in ("clean", "torch", "plain")}) == 1


def test_class_folders_have_every_class_in_validation_and_skip_bad_files():
    for index, (image, label) in enumerate(zip(GREY, LABELS, strict=True)):
        Path("set", "abc"[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((40 + index, 50)).save(f"set/{'abc'[label]}/{index}.png")
    Path("set/a/bad.png").write_text("no")
    with pytest.warns(UserWarning, match="left out 1"):
        dataset = read_dataset("set", side=16)
    assert (dataset.classes, dataset.training.pixels.shape) == (["a", "b", "c"], (60, 16, 16, 1))
    assert set(dataset.hold_out()[1].labels) == {0, 1, 2}


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": GREY}, "expected x_train and y_train"),
        ({"x": GREY, "y": LABELS[:9]}, "60 images but 9 labels"),
        ({"x": GREY, "y": 0 * LABELS}, "2 to 1,000 classes"),
        ({"x": GREY.reshape(60, -1), "y": LABELS}, "expected images of shape"),
        ({"x": GREY * np.nan, "y": LABELS}, "finite"),
        ({"x": GREY, "y": LABELS.astype(object)}, "plain arrays"),
    ],
)
def test_bad_arrays_are_refused(wherenext, arrays, cause):
    np.savez("bad.npz", **arrays)
    assert cause in wherenext.refusal("tuning", "search", "bad.npz")


def trials_of(run):
    with Path(run, "trials.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_search_leaves_the_network_that_it_tested_and_resumes_exactly(wherenext, shades):
    start = "tuning", "search", shades, "--epochs=3", "--set=threads=1"
    whole = wherenext.json(*start, "--trials=4", "--out=whole")
    wherenext(*start, "--trials=2", "--out=halves")
    assert wherenext.json("runs", "resume", "halves", "--steps=4")["params"] == whole["params"]
    assert trials_of("whole") == trials_of("halves")

    network, classes = load_network("whole")
    right = network(torch.tensor(GREY[50:, None]) / 255).argmax(1).numpy() == LABELS[50:]
    best = json.loads(Path("whole/best.json").read_text())
    assert right.mean() == best["test_accuracy"] == whole["test_accuracy"] > 0.6
    assert (classes, best["trial"]) == (["0", "1", "2"], whole["best_step"])
    assert wherenext.json(*start, "--trials=1", "--history=whole/trials.csv")["steps"] == 1

    np.savez(shades, x_train=GREY[1:], y_train=LABELS[1:])
    assert "have changed" in wherenext.refusal("runs", "resume", "whole", "--steps=5")


def test_the_test_images_have_no_part_in_a_search(wherenext):
    for run, test in (("first", GREY[50:]), ("second", 255 - GREY[50:])):
        np.savez("set.npz", x_train=GREY[:50], y_train=LABELS[:50], x_test=test, y_test=LABELS[50:])
        wherenext("tuning", "search", "set.npz", "--epochs=2", "--trials=3", "--out", run)
    assert trials_of("first") == trials_of("second")


def test_a_search_stops_in_mid_trial_when_its_time_is_up(wherenext, shades):
    result = wherenext.json("tuning", "search", shades, "--minutes=0.005", "--epochs=10000", "--out=run")
    assert result["steps"] == 1
    assert "out of time" in Path("run/search.html").read_text()
    assert wherenext.json("runs", "list", ".")["runs"][0]["finished"]


def test_a_search_in_which_every_trial_fails_says_so_and_keeps_its_history(shades, monkeypatch, capsys):
    def diverge(*_):
        raise Diverged

    monkeypatch.setattr("wherenext.tuning.networks.trials.hits", diverge)
    assert main(["tuning", "search", shades, "--trials=3", "--out=run"]) == 1
    assert "all 3 trials failed (diverged)" in capsys.readouterr().err
    assert [row["score"] for row in trials_of("run")] == [""] * 3
    assert "Every trial failed" in Path("run/search.html").read_text()
    with pytest.raises(InputError, match="every trial failed"):
        load_network("run")


def test_only_a_trial_that_is_well_behind_is_dropped():
    done = [{"state": "complete", "accuracies": [0.5, 0.8, 0.85, 0.9] * 2}] * 2
    assert hopeless([0.2, 0.7], done, epochs=8)
    assert not any([hopeless([0.2], done, 8), hopeless([0.2, 0.78], done, 8), hopeless([0.2, 0.7], done[:1], 8)])


def test_the_policy_learns_from_the_live_environment(wherenext, monkeypatch):
    monkeypatch.setattr("wherenext.tuning.networks.environment.MOST_CHANNELS", 4)
    np.savez("tiny.npz", x=np.tile(GREY[:, :4, :4], (2, 1, 1)), y=RNG.integers(3, size=120))
    start = "tuning", "train", "played.csv", "--live=tiny.npz", "--epochs=2", "--preset=tiny"
    wherenext(*start, "--episodes=2")
    first = Path("played.csv").read_text().splitlines()
    assert wherenext.json(*start, "--episodes=3")["steps"] == 12
    both = Path("played.csv").read_text().splitlines()
    assert (len(first), len(both)) == (21, 31)
    assert [line.split(",")[-1] for line in both[:21]] == [line.split(",")[-1] for line in first]


def test_test_images_change_neither_the_scale_nor_the_classes():
    np.savez("alone.npz", x_train=GREY / 100 - 1, y_train=LABELS)
    np.savez("with.npz", x_train=GREY / 100 - 1, y_train=LABELS, x_test=GREY / 10, y_test=LABELS + 1)
    alone = read_dataset("alone.npz")
    with pytest.warns(UserWarning, match="20 test images are of no training class"):
        both = read_dataset("with.npz")
    assert np.array_equal(alone.training.pixels, both.training.pixels)
    assert (both.classes, both.value_range) == (["0", "1", "2"], pytest.approx((-1, GREY.max() / 100 - 1)))
