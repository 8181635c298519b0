"""Feature bags, in the layouts that CLAM and TRIDENT write."""

import shutil
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from wherenext import InputError
from wherenext.histology import Classifier, train
from wherenext.histology.data.sources import list_specimens

CORNERS = 512 * np.stack(np.divmod(np.arange(100), 10)[::-1], axis=1) + 1000
LESION = [44, 45, 54, 55]


def write_h5(path, features=None, coords=CORNERS, **attributes):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("coords", data=coords).attrs.update(attributes)
        if features is not None:
            file["features"] = features


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Each slide has a large offset of its own. In a tumour, four neighbouring patches differ from the rest."""
    folder, rng, rows = tmp_path_factory.mktemp("clam"), np.random.default_rng(0), ["case_id,slide_id,label"]
    (folder / "pt_files").mkdir()
    for index in range(60):
        features = (rng.normal(size=(100, 8)) + 2 * rng.normal(size=8)).astype(np.float32)
        features[LESION, :4] += 2.5 * (index % 2)
        write_h5(folder / f"h5_files/{index:03}.DX1.h5", features)
        write_h5(folder / f"patches/{index:03}.DX1.h5", patch_size=512, patch_level=0)
        torch.save(torch.tensor(features), folder / f"pt_files/{index:03}.DX1.pt")
        rows.append(f"patient_{index // 2},{index:03}.DX1,{['normal_tissue', 'tumor_tissue'][index % 2]}")
    (folder / "tumor_vs_normal.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="module")
def trained(cohort):
    return train(cohort / "tumor_vs_normal.csv", cohort / "run", steps=200, batch_size=16)


def test_a_lesion_is_found_against_its_own_slide_and_shown(wherenext, cohort, trained):
    assert wherenext.json("runs", "resume", trained)["test"]["auc"] > 0.95
    diagnosis = Classifier(trained).predict(cohort / "h5_files/001.DX1.h5")
    assert (diagnosis.label, diagnosis.heatmap.size) == ("tumor_tissue", (512, 512))
    assert sorted(diagnosis.heatmap.in_favour_of(1).argsort()[-4:]) == LESION
    assert Classifier(trained).predict(cohort / "pt_files/001.DX1.pt") == diagnosis

    Path("slides").mkdir()
    Image.new("L", (6300, 6300), 230).save("slides/001.DX1.png", compress_level=1)
    result = wherenext.json("histology", "predict", trained, cohort / "h5_files/001.DX1.h5", "--slides=slides")
    drawn = np.asarray(Image.open(result["results"][0]["heatmap"])).astype(int)
    reddest = np.argwhere((redness := drawn[:-40, :, 0] - drawn[:-40, :, 2]) > 0.6 * redness.max())
    assert np.median(reddest[:, 1]) == pytest.approx((1000 + 5 * 512) / 7, abs=40)


def test_compare_takes_a_table_of_slide_ids_and_a_folder_of_pt_files(wherenext, cohort):
    Path("labels.csv").write_text((cohort / "tumor_vs_normal.csv").read_text() + "\npatient_99,gone,normal_tissue")
    flags = f"--features={cohort / 'pt_files'}", "--preset=tiny", "--folds=2"
    result = wherenext.json("histology", "compare", "labels.csv", *flags)
    assert [each["name"] for each in result["results"]] == ["wherenext", "whole-image", "abmil"]
    assert (result["images"], result["groups"], result["possibly_inflated"]) == (60, 30, False)
    assert "gone: no bag" in " ".join(result["notices"])
    assert "needs images" in wherenext.refusal("histology", "train", "labels.csv", flags[0], "--method=cnn")


def test_stray_files_do_not_decide_what_a_folder_holds(cohort, stained):
    def suffixes(source):
        return Counter(specimen.path.suffix for specimen in list_specimens(Path(source), pytest.fail))

    shutil.copytree(stained, "images", ignore=shutil.ignore_patterns("*.csv", "1?.png", "2?.png"))
    for epoch in range(12):
        torch.save(torch.nn.Linear(2, 2).state_dict(), f"images/model{epoch}.pt")
    Path("images/ids.csv").write_text("case_id,slide_id,label\na,0,x\nb,1,y")
    with pytest.warns(UserWarning, match="passed over 12 .h5 or .pt files"):
        assert suffixes("images") == {".png": 10}
    assert suffixes("images/ids.csv") == {".png": 2}

    for folder in ("features", "thumbnails", "contours"):
        Path("trident", folder).mkdir(parents=True)
    for name in ("000.DX1", "001.DX1"):
        shutil.copy(cohort / f"h5_files/{name}.h5", "trident/features")
        for folder in ("thumbnails", "contours"):
            shutil.copy(stained / "0.png", f"trident/{folder}/{name}.png")
    shutil.copy(stained / "0.png", "trident/roc.png")
    with pytest.warns(UserWarning, match="passed over 1 image, such as trident/roc.png"):
        assert suffixes("trident") == {".h5": 2}


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_bad_bags_are_refused_or_unfamiliar(trained, stained):
    features, classifier = np.zeros((100, 8), np.float32), Classifier(trained)
    torch.save(Trap(), "trap.pt")
    Path("text.h5").write_text("not HDF5")
    write_h5("bare.h5")
    write_h5("wide.h5", np.zeros((100, 9)))
    write_h5("short.h5", features[:50])
    write_h5("nan.h5", features + np.nan)
    causes = {"trap.pt": "run code", "text.h5": "not an HDF5", "bare.h5": "only coordinates", "wide.h5": "9 features"}
    for name, cause in (
        causes | {"short.h5": "coords must", "nan.h5": "finite", stained / "0.png": "not a feature bag"}
    ).items():
        with pytest.raises(InputError, match=cause):
            classifier.predict(name)
    assert not Path("sprung").exists()
    write_h5("far.h5", features + 40)
    assert classifier.predict("far.h5").unfamiliar


def test_the_side_of_a_patch_is_in_full_resolution_pixels(trained, shared):
    with h5py.File(shared / "histology/clam/coords.h5") as file:
        coords, attributes = file["coords"][:], dict(file["coords"].attrs)
    coarser = {"patch_size": 128, "downsample": [4.0, 4.0]}, {"patch_size": 256, "patch_size_level0": 512}
    for stated in (attributes, {}, *coarser):
        write_h5("real.h5", np.zeros((len(coords), 8)), coords, **stated)
        assert Classifier(trained).predict("real.h5").heatmap.size == (512, 512)


def test_exported_bags_hold_every_site_and_train(wherenext, stained, encoder):
    wherenext("histology", "export", stained, f"--encoder={encoder}", "--set=glimpse=16", "--out=bags")
    assert Path("bags/labels.csv").read_text("utf-8-sig").splitlines()[:2] == [
        "case_id,slide_id,label,source,cautions",
        f"case 0,0,benign,{stained / '0.png'},",
    ]
    with h5py.File("bags/h5_files/0.h5") as file:
        assert file["coords"][:].tolist() == [[x, y] for y in range(0, 112, 16) for x in range(0, 128, 16)]
        assert np.array_equal(file["features"], torch.load("bags/pt_files/0.pt", weights_only=True))
    assert wherenext.json("histology", "train", "bags", "--method=abmil", "--preset=tiny")["test"]["accuracy"] == 1
    assert "in use" in wherenext.refusal("histology", "export", stained, "--out=bags")


def test_export_names_what_it_renamed_and_what_no_bag_can_show(wherenext, save_tissue, encoder):
    for name in ("a/1.png", "b/1.png", "b/=x.png"):
        save_tissue(Path("set", name))
    coarse = np.asarray(Image.open("set/a/1.png"))[:16, :16].repeat(16, 0).repeat(16, 1)
    Image.fromarray(coarse).filter(ImageFilter.GaussianBlur(6)).save("set/a/soft.png")
    result = wherenext.json("histology", "export", "set", f"--encoder={encoder}", "--out=bags")
    renamed, doubted = result["notices"]
    assert ("b/1.png is 1-2" in renamed, "soft (it is out of focus)" in doubted) == (True, True)
    assert "out of focus" in Path("bags/labels.csv").read_text("utf-8-sig")
    assert len(list_specimens(Path("bags"), pytest.fail)) == 4


def test_a_stray_among_the_training_bags_does_not_make_its_kind_familiar():
    rng, rows = np.random.default_rng(0), ["case_id,slide_id,label"]
    for number in range(16):
        write_h5(f"bags/{number}.h5", rng.normal(size=(100, 8)) + rng.normal(size=8) + 40 * (number == 0))
        rows.append(f"{number},{number},{'ab'[number % 2]}")
    Path("bags/labels.csv").write_text("\n".join(rows))
    classifier = Classifier(train("bags", steps=2, test_share=0))
    assert [classifier.predict(f"bags/{number}.h5").unfamiliar for number in (0, 1)] == [True, False]
    assert "focus" in classifier.predict("bags/1.h5").cautions[0]
