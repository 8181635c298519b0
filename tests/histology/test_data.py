import csv
import json
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import tfrecord
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from wherenext.histology.data.balance import balance
from wherenext.histology.data.collection import read_collection
from wherenext.histology.data.lens import Lens, Variant
from wherenext.histology.data.splits import cross_validation, gaps, hold_out
from wherenext.histology.settings import TissueSettings


@pytest.fixture
def train(wherenext):
    """Trains the quickest method, and gives the rows of the split and what the user was told."""

    def train(source, *flags):
        shutil.rmtree("run", ignore_errors=True)
        arguments = "histology", "train", source, "--method=cnn", "--preset=tiny", "--steps=1", "--out=run", *flags
        told = wherenext.warnings(*arguments)
        with Path("run/split.csv").open(encoding="utf-8") as file:
            return list(csv.DictReader(file)), told

    return train


def parts_of(rows, key):
    parts = defaultdict(set)
    for row in rows:
        parts[key(row)].add(row["part"])
    return parts


@pytest.fixture
def breakhis(save_tissue):
    """In the published folders: 4 subtypes x 3 cases x 2 slides, at two magnifications."""
    for number, (kind, subtype) in enumerate([("B", "A"), ("B", "PT"), ("M", "DC"), ("M", "PC")] * 3):
        for letters, zoom, suffix in (("AB", 40, "png"), ("CD", 100, "JPG")):
            slide = f"14-{1000 + number}{letters}"
            name = f"SOB_{kind}_{subtype}-{slide}-{zoom}-001.{suffix}"
            save_tissue(Path("breast", kind, "SOB", subtype, f"SOB_{kind}_{subtype}_{slide}", f"{zoom}X", name))
    return Path("breast")


def test_breakhis_names_give_tasks_cases_and_magnifications(train, breakhis):
    rows, _ = train(breakhis)
    assert len(rows) == 24
    assert all(row["label"] == ("benign" if "SOB_B" in row["path"] else "malignant") for row in rows)
    assert {row["case"] for row in rows} == {f"14-{1000 + number}" for number in range(12)}

    rows, _ = train(breakhis, "--task=subtype", "--magnification=100")
    assert {row["label"] for row in rows} == {"adenosis", "phyllodes tumor", "ductal carcinoma", "papillary carcinoma"}
    assert all(row["slide"].endswith("CD") for row in rows)
    assert all(len(parts) == 3 for parts in parts_of(rows, lambda row: row["label"]).values())


def test_a_case_stays_in_one_part_unless_slides_are_the_groups(train, breakhis):
    by_case, by_slide = (
        parts_of(train(breakhis, *flags)[0], lambda row: row["case"]) for flags in ([], ["--group=slide"])
    )
    assert max(map(len, by_case.values())) == 1
    assert max(map(len, by_slide.values())) == 2


@pytest.fixture(scope="module")
def sample(shared):
    return read_collection(shared / "histology/breakhis", TissueSettings(task="subtype"))


@pytest.mark.parametrize("seed", range(3))
def test_no_fold_of_the_real_sample_leaks_a_case(sample, seed):
    """The case is read from the name here, apart from the code under test."""
    cases = np.array([entry.specimen.path.name.split("-")[2].rstrip("ABCDEFG") for entry in sample.entries])
    splits = list(cross_validation(sample, 5, TissueSettings(), seed))
    for split in [*splits, hold_out(sample, TissueSettings(seed=seed))]:
        training, validation, test = (set(cases[rows]) for rows in split.parts.values())
        assert not (training & validation or training & test or validation & test)
        assert len(set(sample.labels[split.training])) == 8
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(620))


def test_the_real_sample_has_its_known_faults_reported(sample):
    assert "14-13412" in " ".join(sample.notices())
    assert "adenosis (2 cases in all)" in " ".join(gaps(sample, [hold_out(sample, TissueSettings())]))


def test_the_official_fold_keeps_its_test_set_and_drops_what_would_leak(sample, shared):
    file = shared / "histology/folds/dsfold1.txt"
    official = {line.split(".")[0] for line in file.read_text().splitlines() if line.endswith("test")}
    split = hold_out(sample, TissueSettings(), file)
    stems = np.array([specimen.path.stem for specimen in sample.specimens])
    assert set(stems[split.test]) == official & set(stems)
    assert not {sample.specimens[row].case for row in split.training} & {sample.specimens[r].case for r in split.test}
    assert "share a case with the test set" in split.notices[0]


def test_class_folders_warn_of_leakage_and_keep_copies_together(train, save_tissue):
    for index in range(12):
        save_tissue(Path("images", ["low grade", "high grade"][index % 2], "deep" * (index > 8), f"{index}.png"))
    for index in range(0, 8, 2):
        Image.open(f"images/low grade/{index}.png").save(f"images/high grade/copy of {index}.bmp")
    Path("images/low grade/._0.png").write_text("litter")
    rows, told = train("images")
    assert len(rows) == 16
    assert "leakage" in told
    assert "Duplicate images, kept together (4)" in told
    assert "labels conflict (4)" in told
    assert max(map(len, parts_of(rows, lambda row: Path(row["path"]).stem.split()[-1]).values())) == 1


def test_folders_named_for_parts_are_the_split(train, save_tissue):
    for index in range(12):
        save_tissue(Path("images", "test" if index < 4 else "train", "ab"[index % 2], f"{index}.png"))
    rows, _ = train("images")
    assert {Path(row["path"]).stem for row in rows if row["part"] == "test"} == set("0123")


def test_a_manifest_as_a_spreadsheet_saves_it_gives_the_same_split(train, stained):
    clean, _ = train(stained)
    shutil.copytree(stained, "study/images")
    lines = [line.split(",") for line in (stained / "manifest.csv").read_text().splitlines()[:0:-1]]
    saved = ["Cohort 7;;", "Case;Label;Path"]
    saved += [
        f"{case.upper() if n % 2 else case};{label};images\\{path}" for n, (path, label, case) in enumerate(lines)
    ]
    Path("study/list.csv").write_text("\r\n".join(saved), encoding="utf-16")
    messy, told = train("study/list.csv")
    assert "leakage" not in told
    assert {Path(r["path"]).name: r["part"] for r in messy} == {Path(r["path"]).name: r["part"] for r in clean}


@pytest.fixture
def records(breakhis):
    writer = tfrecord.TFRecordWriter("all.tfrecords")
    for index, path in enumerate(sorted(breakhis.rglob("*.png")) * 2):
        image = Image.open(path).rotate(180 * (index >= 12))
        image.save("one.png")
        fields = {
            "id": (path.name.split("-")[2].encode(), "byte"),
            "zoom": (40, "int"),
            "label": (index % 12 % 8, "int"),
        }
        writer.write(fields | {"image_raw": (Path("one.png").read_bytes(), "byte")})
    writer.close()
    return Path("all.tfrecords")


def test_tfrecord_labels_are_in_the_published_order(train, records):
    rows, _ = train(records, "--task=subtype")
    first = [row["label"].split()[0] for row in sorted(rows, key=lambda row: int(row["path"].split("#")[1]))[:8]]
    assert first == ["adenosis", "fibroadenoma", "phyllodes", "tubular", "ductal", "mucinous", "lobular", "papillary"]
    assert max(map(len, parts_of(rows, lambda row: row["case"]).values())) == 1


def test_records_before_a_cut_are_used(train, records):
    records.write_bytes(records.read_bytes()[:-100])
    rows, told = train(records)
    assert len(rows) == 23
    assert "cut short" in told


def test_files_that_cant_be_used_are_named_and_the_rest_train(train, stained):
    shutil.copytree(stained, "set")
    Path("set/0.png").write_bytes(Path("set/0.png").read_bytes()[:900])
    Image.new("RGB", (128, 112), "white").save("set/1.png")
    Path("set/2.png").unlink()
    rows, told = train("set")
    assert len(rows) == 21
    assert all(cause in told for cause in ("0.png: the image is damaged", "1.png: no tissue", "2.png: no such file"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--magnification=200"], "no image is at 200X; their magnifications: 40, 100"),
        (["--task=grade"], "--task"),
        (["--group=patient"], "'case' or 'slide'"),
        (["--method=sanet"], "sanet-denet"),
        (["--fold-file=fold.txt"], "no line of"),
    ],
)
def test_bad_requests_are_refused_before_there_is_a_run(wherenext, breakhis, flags, cause):
    Path("fold.txt").write_text("other.png|40|1|train\n")
    assert cause in wherenext.refusal("histology", "train", breakhis, "--method=cnn", *flags)
    assert not Path("runs").exists()


def test_a_resume_refuses_an_image_that_has_changed(wherenext, train, stained, save_tissue):
    shutil.copytree(stained, "set")
    train("set")
    assert json.loads(Path("run/specimens.json").read_text())["format"] == 2
    save_tissue(Path("set/5.png"))
    assert "5.png: the image has changed" in wherenext.refusal("runs", "resume", "run", "--steps=2")


@pytest.mark.parametrize("way", ["sampling", "weights", "turns"])
def test_each_way_to_balance_makes_the_classes_count_alike(stained, way):
    collection = read_collection(stained, TissueSettings())
    rows = np.r_[np.flatnonzero(collection.labels == 0), np.flatnonzero(collection.labels == 1)[:4]]
    examples = balance(collection, rows, TissueSettings(balance=way))
    influence = np.bincount(collection.labels[examples.rows], examples.chances * examples.weights.numpy())
    assert influence == pytest.approx([0.5, 0.5])
    assert set(examples.turns) == ({0, 1, 2} if way == "turns" else {0})


PIXELS = np.random.default_rng(0).integers(60, 200, (6, 9, 3), dtype=np.uint8) // np.array([1, 2, 3], dtype=np.uint8)


def test_standardisation_is_by_colour_and_contrast_normalisation_is_not():
    standard, contrast = (Lens(PIXELS, way)(PIXELS[None])[0] for way in ("standardise", "contrast"))
    assert standard.mean((1, 2)).tolist() == pytest.approx([0.5] * 3, abs=1e-5)
    assert standard.std((1, 2), correction=0).tolist() == pytest.approx([0.2] * 3, abs=1e-5)
    assert contrast.numpy().transpose(1, 2, 0) == pytest.approx(
        0.5 + 0.2 * (PIXELS - PIXELS.mean()) / PIXELS.std(), abs=1e-5
    )


def test_more_haematoxylin_darkens_it_and_leaves_eosin_and_glass_alone():
    densities = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0, 0, 0]])
    pure = np.rint(255 * np.exp(-densities)).astype(np.uint8)[None]
    stained = Lens(pure, "none", Variant(stains=(1.5, 1, 1)))(pure[None])[0, :, 0].T
    assert stained.numpy() == pytest.approx(np.exp(-densities * [[1.5], [1], [1]]), abs=0.01)


@given(st.integers(0, 7), st.integers(0, 7))
def test_the_eight_turns_differ_and_can_be_undone(turn, other):
    lens, second = (Lens(PIXELS, "none", Variant(number)) for number in (turn, other))
    assert torch.equal(lens.turn_back(lens(PIXELS[None])), Lens(PIXELS, "none")(PIXELS[None]))
    assert torch.equal(lens(PIXELS[None]), second(PIXELS[None])) == (turn == other)


@pytest.mark.parametrize("group", ["case", "slide"])
def test_a_slide_is_never_split_and_ids_may_be_numbered_within_a_case(train, stained, group):
    rows = [
        f"{stained}/{n}.png,{'ab'[n // 2 % 2]},{f'case {n // 2}' * (n % 2 or n > 11)},{1 if n > 11 else 9 + n // 2}"
        for n in range(24)
    ]
    Path("list.csv").write_text("\n".join(["path,label,case,slide", *rows]))
    split, told = train("list.csv", f"--group={group}")
    pairs = parts_of(split, lambda row: int(Path(row["path"]).stem) // 2)
    assert max(map(len, pairs.values())) == 1
    assert len({part for pair in range(6, 12) for part in pairs[pair]}) > 1
    assert "conflicting" not in told
    assert ("leakage" in told) == (group == "case")


def test_breakhis_in_train_and_test_folders_keeps_that_split(train, breakhis):
    for path in list(breakhis.rglob("*.*")):
        folder = Path("fold", "test" if "14-1000" in path.name else "train")
        folder.mkdir(parents=True, exist_ok=True)
        path.rename(folder / path.name)
    rows, _ = train("fold")
    assert {row["case"] for row in rows if row["part"] == "test"} == {"14-1000"}
