"""Mosaics of real breast patches (Janowczyk and Madabhushi, 2016). Only their layout is constructed."""

import csv
from collections import defaultdict

import numpy as np
from common import HISTOLOGY
from PIL import Image

GRID, SIDE = 8, 64


def patches_by_case():
    """The clear patches and the cancer patches of each case that has at least 16 and 4, in order of its id."""
    cases, sheets = defaultdict(lambda: ([], [])), {}
    with (HISTOLOGY / "idc/patches.csv").open() as file:
        for row in csv.DictReader(file):
            if row["path"] not in sheets:
                sheets[row["path"]] = Image.open(HISTOLOGY / "idc" / row["path"]).convert("RGB")
            left, top = int(row["left"]), int(row["top"])
            cases[row["case"]][int(row["label"])].append(sheets[row["path"]].crop((left, top, left + 50, top + 50)))
    return {case: own for case, own in sorted(cases.items()) if len(own[0]) >= 16 and len(own[1]) >= 4}


def write_mosaics(folder, cases, lesion=2, seed=0):
    """Two mosaics of each class from each case. Gives each file's lesion as left, top, right and bottom, or None."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows, lesions = np.random.default_rng(seed), ["path,label,case"], {}
    for case, (clear, cancer) in cases.items():
        for number, label in enumerate(["benign", "benign", "cancer", "cancer"]):
            left, top = rng.integers(GRID + 1 - lesion, size=2)
            mosaic = Image.new("RGB", (GRID * SIDE, GRID * SIDE))
            for y, x in np.ndindex(GRID, GRID):
                inside = label == "cancer" and 0 <= x - left < lesion and 0 <= y - top < lesion
                choices = cancer if inside else clear
                patch = choices[rng.integers(len(choices))].rotate(90 * rng.integers(4))
                mosaic.paste(patch.resize((SIDE, SIDE), Image.Resampling.BICUBIC), (x * SIDE, y * SIDE))
            mosaic.save(folder / (name := f"{case}-{number}.png"), compress_level=1)
            rows.append(f"{name},{label},{case}")
            lesions[name] = SIDE * np.array([left, top, left + lesion, top + lesion]) if label == "cancer" else None
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return lesions
