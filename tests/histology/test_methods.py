import csv
import math
import shutil
from itertools import pairwise
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.numpy import load_file
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from wherenext import InputError
from wherenext.histology import Classifier, train
from wherenext.histology.data.tissue import Picture
from wherenext.histology.glimpses.encoded import Encoded
from wherenext.histology.glimpses.network import mismatch
from wherenext.histology.published.networks import SaNetDeNet
from wherenext.histology.published.proposing import Cutter, draw_chances, propose
from wherenext.histology.published.rules import PublishedSettings, mean_log_probability, reward, vote
from wherenext.histology.scores import Predictions

METHODS = ["wherenext", "overview-only", "whole-image", "abmil", "sanet-denet", "resnet18", "backbone", "cnn"]


def flags(method, encoder):
    return (
        f"--method={method}",
        "--preset=tiny",
        *(["--set=patch=16", "--set=free_rounds=3"] if method == "sanet-denet" else []),
        *([] if method in ("sanet-denet", "cnn") else [f"--encoder={encoder}"]),
    )


def weights(run, checkpoint="best"):
    return load_file(Path(run, "checkpoints", f"{checkpoint}.safetensors"))


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def test_features_that_do_not_fit_in_memory_give_the_same_model(wherenext, stained, encoder, monkeypatch):
    start = "histology", "train", stained, *flags("wherenext", encoder), "--steps=3"
    held = wherenext.json(*start, "--out=held")
    monkeypatch.setattr("wherenext.histology.glimpses.encoded.HELD_MEGABYTES", 0)
    assert wherenext.json(*start, "--out=recalled")["test"] == held["test"]
    assert same(weights("held", "latest"), weights("recalled", "latest"))


def test_only_the_features_that_fit_or_cannot_be_recalled_are_held():
    def image(number):
        return {"overview": torch.tensor(float(number)).expand(15 * 2**20)}  # it counts as 60 MB

    found = [(image(number), None if number == 4 else lambda: image(-1)) for number in range(6)]
    assert [each["overview"][0] for each in Encoded.of(found)[1:] * 2] == [1, 2, -1, 4, -1] * 2


@pytest.mark.parametrize("method", METHODS)
def test_every_method_resumes_exactly_predicts_and_can_be_inspected(wherenext, stained, encoder, method):
    start = "histology", "train", stained, *flags(method, encoder), *["--set=horizon=6"] * (method == "sanet-denet")
    wherenext(*start, "--steps=6", "--out=whole")
    wherenext(*start, "--steps=3", "--out=halves")
    wherenext("runs", "resume", "halves", "--steps=6")
    assert same(weights("whole", "latest"), weights("halves", "latest"))

    together = wherenext.json("histology", "predict", "whole", stained / "5.png", stained / "2.png")["results"][1]
    alone = Classifier("whole").predict(stained / "2.png")
    assert together["probabilities"] == pytest.approx(alone.probabilities, abs=1e-3)
    if method in ("wherenext", "cnn"):
        assert Path(wherenext.json("runs", "inspect", "whole")["page"]).exists()


@pytest.mark.parametrize("method", ["wherenext", "sanet-denet", "cnn"])
def test_the_test_set_has_no_part_in_training(wherenext, stained, encoder, save_tissue, method):
    shutil.copytree(stained, "set")
    lines = (stained / "manifest.csv").read_text().splitlines()[1:]
    parts = ["test"] * 4 + ["validation"] * 4 + ["train"] * 16
    for run in ("first", "second"):
        Path("set/manifest.csv").write_text(
            "\n".join(["path,label,case,part", *map(",".join, zip(lines, parts, strict=True))])
        )
        wherenext("histology", "train", "set", *flags(method, encoder), "--steps=5", "--out", run)
        for index in range(4):
            save_tissue(Path(f"set/{index}.png"), (40, 200, 40))
            lines[index] = lines[index].replace("benign", "malignant")
    assert same(weights("first"), weights("second"))


def test_the_agent_finds_a_planted_region_and_stops(wherenext, encoder):
    wherenext("histology", "plant", "--out=planted", "--count=100")
    flags = f"--encoder={encoder}", "--folds=2", "--budget=0.1", "--set=penalty=0.02", "--set=steps=120"
    result = wherenext.json("histology", "compare", "planted", *flags)
    ours, random, overview, whole = result["results"]
    assert [each["name"] for each in result["results"]] == ["wherenext", "random", "overview-only", "whole-image"]
    assert ours["accuracy"] >= 0.85
    assert max(random["accuracy"], overview["accuracy"]) < 0.7
    assert random["wherenext_lead_interval"][0] > 0
    assert overview["pixels"] == pytest.approx(1 / 36)
    assert overview["pixels"] < ours["pixels"] < random["pixels"] == pytest.approx(3 / 36)
    assert whole["pixels"] == 1
    assert np.sum(ours["confusion"]) == np.sum(random["confusion"]) == pytest.approx(100)


def test_a_case_that_can_only_be_memorised_is_not_scored_as_learned(wherenext, encoder, save_tissue):
    """Each case has a colour of its own and a label by chance. Only a leak could make them predictable."""
    rng, rows = np.random.default_rng(0), []
    for case in range(24):
        colour = rng.integers(40, 210, 3)
        rows += [(save_tissue(Path(f"{case}-{n}.png"), colour, (96, 96)), "ab"[case % 2], case) for n in range(4)]
    accuracies = []
    for columns in (3, 2):
        with Path("list.csv").open("w", newline="") as file:
            csv.writer(file).writerows(row[:columns] for row in [("path", "label", "case"), *rows])
        settings = "--set=penalty=0", "--set=learning_rate=0.3", "--set=steps=80", "--folds=4"
        result = wherenext.json("histology", "compare", "list.csv", f"--encoder={encoder}", *settings)
        accuracies.append([each["accuracy"] for each in result["results"]])
    assert max(accuracies[0]) < 0.68 < 0.72 < min(accuracies[1])
    assert "leakage" in Path(result["report"]).read_text()


def test_compare_adds_the_slow_methods_that_are_named(wherenext, stained, encoder):
    arguments = "histology", "compare", stained, f"--encoder={encoder}", "--preset=tiny", "--folds=2"
    smaller = "--set=cnn.side=40", "--set=sanet-denet.free_rounds=3"
    table = wherenext(*arguments, "--method=sanet-denet", "--method=cnn", *smaller)
    assert all(name in table for name in ("sanet-denet", "cnn", "whole-image", "by patient"))
    assert f"{40**2 / (128 * 112):.1%}" in table
    assert "did you mean budget" in wherenext.refusal(*arguments, "--set=budgit=0.1")
    assert "same for every method" in wherenext.refusal(*arguments, "--set=wherenext.group=slide")
    assert "same for every method" in wherenext.refusal(*arguments, "--set=whole-image.encoder=other")


def test_a_glimpse_that_the_budget_has_no_room_for_is_refused(wherenext, stained, encoder):
    assert "no room for a glimpse" in wherenext.refusal(
        "histology", "train", stained, f"--encoder={encoder}", "--set=glimpse=64"
    )


def test_a_lesion_is_judged_against_its_own_image_and_must_be_in_one_piece(encoder):
    """Every image has a tint of its own and four darker sites. Only in a tumour do they adjoin."""
    rng, rows, lesions = np.random.default_rng(0), ["path,label,case"], []
    for index in range(80):
        y, x = rng.integers(3, size=2)
        step, darker = 1 if index % 2 else 3, np.zeros((6, 6, 1))
        darker[y : y + step + 1 : step, x : x + step + 1 : step] = 35
        colours = rng.normal((200, 130, 180), 12) + rng.normal(0, 4, (6, 6, 1)) - darker
        pixels = colours.repeat(16, 0).repeat(16, 1) + rng.normal(0, 5, (96, 96, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(f"{index}.png")
        rows.append(f"{index}.png,{['normal', 'tumour'][index % 2]},{index}")
        lesions.append({(16 * (x + right), 16 * (y + down)) for right in (0, 1) for down in (0, 1)})
    Path("list.csv").write_text("\n".join(rows[:61]))
    classifier = Classifier(
        train("list.csv", encoder=encoder, steps=200, batch_size=16, test_share=0, validation_share=0.25)
    )
    diagnoses = [classifier.predict(f"{index}.png") for index in range(60, 80)]
    assert roc_auc_score(np.arange(20) % 2, [each.probabilities["tumour"] for each in diagnoses]) > 0.9
    assert sum(each.glimpses[0][:2] in own for each, own in zip(diagnoses[1::2], lesions[61::2], strict=True)) >= 8


def test_a_frozen_share_of_a_backbone_does_not_learn(stained, encoder):
    tuned, before = (
        weights(train(stained, method="backbone", encoder=encoder, preset="tiny")),
        load_file(encoder / "model.safetensors"),
    )
    assert np.array_equal(tuned["/network/body.module.stem.0.weight"], before["conv1.weight"])
    assert not np.array_equal(tuned["/network/body.module.stages.3.0.path.1.0.weight"], before["layer4.0.conv2.weight"])


def test_a_fine_tuned_run_refuses_other_colours(stained, encoder):
    run = train(stained, method="backbone", encoder=shutil.copytree(encoder, "encoder"), preset="tiny", steps=1)
    Path("encoder/config.json").write_text('{"pretrained_cfg": {"mean": [0.5, 0.5, 0.5]}}')
    with pytest.raises(InputError, match="not the one"):
        Classifier(run)


def test_the_published_loss_averages_probabilities_and_the_label_is_a_vote():
    probabilities = torch.tensor([[[0.55, 0.45], [0.55, 0.45], [0.55, 0.45], [0.05, 0.95], [0.05, 0.95]]])
    assert mean_log_probability(probabilities.log()).exp()[0].tolist() == pytest.approx([0.35, 0.65])
    assert vote(probabilities.log()).tolist() == [0]
    assert vote(probabilities[:, 1:].log()).tolist() == [1]


def test_the_published_reward_has_its_bonus_only_at_a_low_loss():
    assert reward(accuracy=0.75, loss=0.25, progress=0.1) == pytest.approx(0.75 + math.log(10))
    assert reward(accuracy=0.75, loss=0.26, progress=0.1) == 0.75


def test_the_published_networks_have_the_papers_sizes():
    network, width = SaNetDeNet(classes=2, width=64), 64
    convolutions = [layer for layer in network.sanet.modules() if isinstance(layer, torch.nn.Conv2d)]
    assert len(convolutions) == 4 * (1 + 2 + 4 + 2) + 1
    assert {layer.out_channels for layer in convolutions} == {width}
    assert network.sanet(torch.rand(2, 3, 20, 20))[1].shape == (2, 128)
    assert [layer.out_features for layer in (network.denet.feature, network.denet.state, network.denet.joint)] == [
        32,
        10,
        24,
    ]


@pytest.mark.parametrize(("keenness", "rounds"), [(-30.0, 15), (30.0, 5)])
def test_denet_proposes_until_five_are_kept_and_is_forced_after_ten(stained, keenness, rounds):
    settings, network = PublishedSettings(width=2, patch=32), SaNetDeNet(2, 2)
    torch.nn.init.constant_(network.denet.keep.bias, keenness)
    cutters = [Cutter(Picture(Image.open(stained / f"{n}.png")), settings) for n in range(4)]
    proposals = propose(network, cutters, draw_chances(4, settings, np.random.default_rng(0)), settings)
    assert proposals.rounds == [rounds] * 4
    assert proposals.patches.shape == (4, 5, 3, 32, 32)


def test_denet_updates_once_an_epoch_and_sanet_learns(stained):
    settings = {"method": "sanet-denet", "preset": "tiny", "horizon": 24, "width": 4, "learning_rate": 0.02}
    settings |= {"patch": 16, "patches": 3}
    # 16 training images make an epoch 4 steps.
    keep = [weights(train(stained, steps=n, **settings))["/network/denet.keep.weight"] for n in (1, 3, 4, 7)]
    assert [np.array_equal(*pair) for pair in pairwise(keep)] == [True, False, True]
    classifier = Classifier(train(stained, steps=24, **settings))
    assert [classifier.predict(stained / f"{n}.png").label for n in (0, 2)] == ["benign", "malignant"]


@given(st.integers(0, 10**6))
def test_the_mismatch_is_the_distance_between_means_in_the_kernels_space(seed):
    generator = torch.Generator().manual_seed(seed)
    points = torch.nn.functional.normalize(torch.randn(6, 4, generator=generator), dim=1)
    weight, seen = torch.rand(6, generator=generator) + 0.1, torch.arange(6) < 1 + seed % 5
    residual = (weight * seen) @ (points - weight @ points / weight.sum())
    now, _ = mismatch(weight[None], seen[None], (points @ points.T)[None])
    assert torch.allclose(now, (1 + residual @ residual) / (1 + weight[seen].sum()) ** 2, rtol=1e-4)


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_scores_agree_with_scikit_learn(seed, classes):
    rng, rows = np.random.default_rng(seed), np.arange(24)
    labels, counts = rows % classes, rng.integers(1, 4, (24, classes))
    probabilities = counts / counts.sum(1, keepdims=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wherenext.study.intervals.RESAMPLES", 5)
        figures = Predictions(rows, labels, probabilities.argmax(1), probabilities, np.ones(24), rows // 3).figures()
    scored = probabilities[:, 1] if classes == 2 else probabilities
    assert figures["auc"].value == pytest.approx(roc_auc_score(labels, scored, multi_class="ovr"))
    assert figures["balanced_accuracy"].value == pytest.approx(balanced_accuracy_score(labels, probabilities.argmax(1)))


def test_patients_count_once_and_calibration_error_is_the_gap():
    right, rows = np.array([1, 1, 1, 0]), np.arange(4)
    probabilities = np.array([[0.05, 0.95]] * 3 + [[0.65, 0.35]])
    figures = Predictions(rows, np.ones(4, int), right, probabilities, np.ones(4), 1 - right).figures()
    assert (figures["accuracy"].value, figures["patient_accuracy"].value) == (0.75, 0.5)
    assert figures["calibration_error"].value == pytest.approx((3 * 0.05 + 0.65) / 4)


def test_the_environment_passes_gymnasiums_checks(stained):
    for arguments in ({}, {"source": stained, "part": "test", "glimpse": 32, "grid": 3}):
        check_env(gymnasium.make("wherenext/Glimpse-v0", **arguments).unwrapped)


def test_the_environment_can_be_won_by_looking_where_the_overview_is_dark():
    env, total = gymnasium.make("wherenext/Glimpse-v0"), 0
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        site = observation["overview"].reshape(6, 10, 6, 10, 3).min((1, 3, 4)) + 2 * observation["overview"].reshape(
            6, 10, 6, 10, 3
        ).mean((1, 3, 4))
        observation, cost, *_ = env.step(int(site.argmin()))
        waves = abs(np.fft.fft2(observation["glimpse"].mean(2)))
        fibres = max(waves[10:12, 0].max(), waves[0, 10:12].max()) > 1.4 * waves[10:12, 10:12].max()
        _, earned, ended, *_ = env.step(36 + int(fibres))
        total += cost + earned
        assert ended
    assert total >= 16 - 20 * 0.02


@pytest.mark.parametrize("liking", [1, -1])
def test_denet_does_more_of_what_is_rewarded(stained, monkeypatch, liking):
    """The reward is replaced by one for keeping patches in few rounds, or in many."""
    rounds = []

    def counting(*arguments):
        proposals = propose(*arguments)
        rounds.append(sum(proposals.rounds))
        return proposals

    monkeypatch.setattr("wherenext.histology.published.method.propose", counting)
    monkeypatch.setattr("wherenext.histology.published.method.reward", lambda **_: -liking * rounds[-2])
    run = train(stained, method="sanet-denet", preset="tiny", steps=24, patch=8, patches=2, policy_learning_rate=0.05)
    start = train(stained, method="sanet-denet", preset="tiny", steps=1, patch=8, patches=2)
    assert (
        liking * (weights(run)["/network/denet.keep.bias"] - weights(start)["/network/denet.keep.bias"]).item() > 0.05
    )
