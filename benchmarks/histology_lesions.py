"""Real lesions in constructed mosaics: `python benchmarks/histology_lesions.py [2 3 1] [abmil overview-only]`.

A number is a lesion's side in patches, and a name is a method to set beside ours.
Five folds by case, on the mosaics' labels alone. Every third case had no part in choosing the defaults.
"""

import sys
from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from common import print_markdown
from idc_mosaics import GRID, SIDE, patches_by_case, write_mosaics
from PIL import Image, ImageChops

from wherenext.histology.catalogue import METHODS, OURS
from wherenext.histology.comparison.compare import train_fold
from wherenext.histology.data.collection import read_collection
from wherenext.histology.data.lens import PLAIN
from wherenext.histology.data.splits import cross_validation
from wherenext.histology.data.tissue import Picture
from wherenext.histology.glimpses.looking import Bags, look, look_at_random
from wherenext.histology.scores import Predictions
from wherenext.histology.settings import TissueSettings

DRAWS = 5


def landings(notes, images, boxes):
    """For each mosaic with a lesion: its glimpses on the lesion, and all its glimpses."""
    for seen, image, box in zip(notes.seen, images, boxes, strict=True):
        if box is not None:
            y, x = SIDE * np.array(np.divmod(image["sites"][seen[: len(image["sites"])]].numpy(), GRID))
            yield ((box[0] <= x) & (x < box[2]) & (box[1] <= y) & (y < box[3])).sum(), len(x)


@torch.no_grad()
def vary(method, collection, split, boxes, found, landed):
    """The same trained network with no glimpses, with random ones, and on mosaics that are moved by half a site."""
    settings, rng = method.settings, np.random.default_rng(split.test[0])
    test, validation = (
        method.encode(collection, [(r, PLAIN) for r in rows]) for rows in (split.test, split.validation)
    )
    landed[OURS] += landings(look(method.network, Bags.of(test), settings, method.ceiling), test, boxes)
    landed["random"] += landings(look_at_random(method.network, Bags.of(test), settings, rng), test, boxes)
    blind = method.conclude(test, settings.model_copy(update={"most_glimpses": 0}))
    moved = [Picture(ImageChops.offset(Image.open(collection.specimens[row].path), SIDE // 2)) for row in split.test]
    found["ours, off the grid"].append(Predictions.of(collection, split.test, method.diagnose(moved)))
    method.validate(validation, collection, split.validation, rng)
    found["random"].append(
        Predictions.of(collection, np.tile(split.test, DRAWS), method.conclude(test * DRAWS, settings, rng))
    )
    found["ours, with no glimpses"].append(Predictions.of(collection, split.test, blind))


def study(folder, lesions, names):
    collection = read_collection(folder, TissueSettings())
    found, landed = defaultdict(list), defaultdict(list)
    for name in names:
        settings = METHODS[name].settle(METHODS[name].settings_type(), collection)[0]
        for split in cross_validation(collection, 5, settings, seed=0):
            train_fold(name, method := METHODS[name](settings, collection.classes), collection, split)
            found[name].append(Predictions.of(collection, split.test, method.test(collection, split.test)))
            if name == OURS:
                boxes = [lesions[collection.specimens[row].path.name] for row in split.test]
                vary(method, collection, split, boxes, found, landed)
    return collection, {name: Predictions.joined(folds) for name, folds in found.items()}, landed


def among(predictions, rows):
    kept = np.isin(predictions.images, rows)
    return Predictions(*(getattr(predictions, field.name)[kept] for field in fields(Predictions)))


cases = patches_by_case()
others = [name for name in sys.argv[1:] if not name.isdigit()]
for side in [int(word) for word in sys.argv[1:] if word.isdigit()] or [2]:
    with TemporaryDirectory() as scratch:
        lesions = write_mosaics(Path(scratch), cases, side)
        collection, found, landed = study(Path(scratch), lesions, [OURS, *others])
    untouched = [row for row, specimen in enumerate(collection.specimens) if specimen.case in list(cases)[::3]]
    table = []
    for name, own in found.items():
        figures, leads = own.figures(), (found[OURS].auc_lead_over(own), found[OURS].lead_over(own))
        hits, glimpses = np.array(landed[name]).T if name in landed else (None, None)
        table.append(
            [
                name,
                f"{figures['pixels'].value:.1%}",
                f"{figures['auc']:.2f}",
                f"{figures['accuracy'].value:.1%}",
                *(("", "") if name == OURS else (f"{leads[0]:+.3f}", f"{leads[1]:+.1%}")),
                "" if hits is None else f"{hits.sum() / glimpses.sum():.0%}; {(hits > 0).mean():.0%}",
            ]
        )
    print(f"A lesion of {side} x {side}\n")
    header = ["Method", "Pixels", "AUC", "Accuracy", "Our lead in AUC", "In accuracy", "Glimpses on it; lesions hit"]
    print_markdown(header, table)
    ours, random = (among(found[name], untouched) for name in (OURS, "random"))
    print(f"The untouched cases: AUC {ours.figures()['auc']:.2f}, lead {ours.auc_lead_over(random):+.3f} over random.")
    sure = found[OURS].confidence >= 0.95
    print(f"{sure.sum()} answers were given 95% or more, and {found[OURS].right[sure].sum()} were right.\n", flush=True)
