"""Time and memory: `python benchmarks/histology_speed.py`. Prediction never uses the cache of features."""

import csv
import time
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from common import HISTOLOGY, measured, print_markdown, wherenext

IMAGES, SIDE, TILE = HISTOLOGY / "breakhis", 50_000, 512


def write_giant_slide(path):
    """A pyramid at 0.25 microns per pixel, with a disc of tissue on glass."""
    noise = np.random.default_rng(0).integers(-30, 30, (TILE // 8, TILE // 8, 3)).repeat(8, 0).repeat(8, 1)
    glass, tissue = (
        zlib.compress(np.uint8(tile).tobytes()) for tile in (0 * noise + 245, noise + np.array([190, 120, 180]))
    )
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for shrink in (1, 4, 16):
            side = SIDE // shrink
            corners = [(x, y) for y in range(0, side, TILE) for x in range(0, side, TILE)]
            file.write(
                (tissue if np.hypot(x / side - 0.5, y / side - 0.5) < 0.35 else glass for x, y in corners),
                shape=(side, side, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="zlib",
                photometric="rgb",
                subfiletype=int(shrink > 1),
                resolution=(40_000 / shrink,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )


def milliseconds_an_image(run, files):
    """From the file to the diagnosis, in CPU time: singly, and in the batches that `predict` uses."""
    import torch

    from wherenext.histology import Classifier
    from wherenext.histology.classifier import predict_each
    from wherenext.histology.data.specimen import Specimen

    torch.set_num_threads(1)
    classifier = Classifier(run)
    classifier.predict(files[0])
    times = []
    for outcomes in (map(classifier.predict, files), predict_each(classifier, map(Specimen, files))):
        began = time.process_time()
        count = sum(1 for _ in outcomes)
        times.append(1000 * (time.process_time() - began) / count)
    return np.array(times)


with TemporaryDirectory() as folder:
    scratch = Path(folder)
    rows = []
    for method in ("wherenext", "whole-image"):
        steps = ["--preset=tiny"] * (method == "whole-image")  # its speed doesn't depend on its training
        wherenext("histology", "train", IMAGES, "--method", method, *steps, "--out", scratch / method)

    write_giant_slide(scratch / "giant.tiff")
    for mpp in (1, 0.25):
        result, _, peak = measured(
            "histology",
            "predict",
            scratch / "wherenext",
            scratch / "giant.tiff",
            "--mpp",
            mpp,
            "--out",
            scratch,
            "--force",
        )
        assert result["results"][0]["glimpses"]
        rows.append([f"`predict` on a 50,000 x 50,000 slide, `--mpp {mpp}`", f"{peak:.2f} GB"])

    with (scratch / "wherenext/split.csv").open(encoding="utf-8-sig") as file:
        unseen = [Path(row["path"]) for row in csv.DictReader(file) if row["part"] == "test"][::2]
    ours, whole = (milliseconds_an_image(scratch / method, unseen) for method in ("wherenext", "whole-image"))
    for way, own, other in zip(("one at a time", "in batches"), ours, whole, strict=True):
        rows.append(
            [
                f"Each of {len(unseen)} images, {way}",
                f"{own:.0f} ms against {other:.0f} ms whole: {other / own:.1f} times faster",
            ]
        )
print_markdown(["What", "Measured"], rows)
