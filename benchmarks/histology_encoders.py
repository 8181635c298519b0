"""Ways to better accuracy on BreakHis: `python benchmarks/histology_encoders.py [stain fine-tuned dinov2 ...]`.

A small trial, on the first official fold's training side. Each image gives six glimpses at fixed places, whose mean
feature goes to a penalised logistic regression. Four folds by slide, shuffled three times. `smaller` spends the same
pixels on 24 glimpses, and `kernel` reads the features with a radial-basis support vector machine.
"""

import sys
from copy import deepcopy
from functools import partial
from itertools import product

import numpy as np
import torch
from common import HISTOLOGY
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from wherenext.histology.data.lens import Lens, Variant, draw_stains
from wherenext.learn.pretrained.backbone import pooled
from wherenext.learn.pretrained.loading import RESNET_18, load_backbone

SHUFFLES = 3
PLACES = {64: list(product((80, 320, 560), (80, 310))), 32: list(product(range(40, 700, 116), range(40, 460, 115)))}
lines = (HISTOLOGY / "folds/dsfold1.txt").read_text().split()
training = {line.split(".")[0] for line in lines if line.endswith("train")}
files = [file for file in sorted((HISTOLOGY / "breakhis").iterdir()) if file.stem in training]
labels, slides = np.array([int(f.name[4] == "M") for f in files]), np.array([f.name.split("-")[2] for f in files])
glimpses = [
    {side: np.stack([whole[y : y + side, x : x + side] for x, y in places]) for side, places in PLACES.items()}
    for whole in map(np.asarray, map(Image.open, files))
]
shares = 1 / (slides[:, None] == slides).sum(1)
shares /= 2 * np.bincount(labels, shares)[labels]
rng, resnet = np.random.default_rng(0), load_backbone(RESNET_18)
torch.manual_seed(0)


@torch.no_grad()
def encode(backbone, stain=0.0, side=64):
    """Each image's mean feature, and its glimpses' last map but one."""
    sized = (each[side] for each in glimpses)
    images = torch.cat([Lens(own[0], "none", Variant(stains=draw_stains(stain, rng)))(own) for own in sized])
    parts = [(pooled(maps), maps[-2]) for maps in map(backbone, images.split(96))]
    features, inner = (torch.cat(part).unflatten(0, (len(files), -1)) for part in zip(*parts, strict=True))
    return features.mean(1).numpy(), inner


def probe(copies, rows, model=None):
    model = Pipeline([("scale", StandardScaler()), ("read", model or LogisticRegression(C=1, max_iter=300))])
    weights = np.tile(shares[rows] / shares[rows].sum() / len(copies), len(copies))
    stacked = np.concatenate([copy[rows] for copy in copies])
    model.fit(stacked, np.tile(labels[rows], len(copies)), read__sample_weight=weights)
    return model.decision_function(copies[0])


def fine_tune(rows):
    """ResNet's last stage learns for 40 steps of 8 images, and then gives that stage's features."""
    stage, head = deepcopy(resnet.module.stages[-1]), torch.nn.Linear(512, 2)
    optimiser = torch.optim.AdamW(
        [{"params": stage.parameters(), "lr": 2e-4}, {"params": head.parameters()}], 3e-3, fused=True
    )

    def last(some):
        return stage(inner[some].flatten(0, 1)).mean((2, 3)).unflatten(0, (len(some), -1)).mean(1)

    for _ in range(40):
        drawn = rng.choice(rows, 8, p=shares[rows] / shares[rows].sum())
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(head(last(drawn)), torch.as_tensor(labels[drawn])).backward()
        optimiser.step()
    with torch.no_grad():
        tuned = torch.cat([last(some) for some in torch.arange(len(files)).split(32)]).numpy()
    return probe([np.hstack([plain[:, :-512], tuned])], rows)


def half_the_slides(rows):
    own = [rng.permutation(np.unique(slides[rows][labels[rows] == label]))[::2] for label in (0, 1)]
    return probe([plain], rows[np.isin(slides[rows], np.concatenate(own))])


plain, inner = encode(resnet)
trials = {
    "frozen": lambda: partial(probe, [plain]),
    "half-the-slides": lambda: half_the_slides,
    "kernel": lambda: partial(probe, [plain], model=SVC(C=300)),
    "stain": lambda: partial(probe, [plain, encode(resnet, stain=0.2)[0]]),
    "smaller": lambda: partial(probe, [encode(resnet, side=32)[0]]),
    "dinov2": lambda: partial(probe, [encode(load_backbone("facebook/dinov2-small"))[0]]),
    "fine-tuned": lambda: fine_tune,
}
print("| Trial | Accuracy | By patient, balanced | AUC | Errors in the worst six slides |\n" + "| --- " * 5 + "|")
for name in dict.fromkeys(["frozen", *(sys.argv[1:] or trials)]):
    fit, scores = trials[name](), np.zeros((SHUFFLES, len(files)))
    for seed, own in enumerate(scores):
        for rows, held in StratifiedGroupKFold(4, shuffle=True, random_state=seed).split(labels, labels, slides):
            own[held] = fit(rows)[held]
    right, auc = ((scores > 0) == labels).mean(0), np.mean([roc_auc_score(labels, own) for own in scores])
    errors = sorted((1 - right[slides == slide]).sum() for slide in set(slides))
    worst = sum(errors[-6:]) / sum(errors)
    print(f"| {name} | {right.mean():.1%} | {right @ shares:.1%} | {auc:.2f} | {worst:.0%} |", flush=True)
