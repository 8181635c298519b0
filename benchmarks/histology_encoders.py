"""Ways to better features on BreakHis: `python benchmarks/histology_encoders.py [stain fine-tuned smaller dinov2]`.

A small trial, on the first official fold's training side. Each image gives six glimpses at fixed places, whose mean
feature goes to a penalised logistic regression. Four folds by slide. `smaller` spends the same pixels on 24 glimpses.
"""

import sys
from copy import deepcopy
from itertools import product

import numpy as np
import torch
from common import HISTOLOGY
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from wherenext.histology.data.lens import Lens, Variant, draw_stains
from wherenext.learn.pretrained.backbone import pooled
from wherenext.learn.pretrained.loading import RESNET_18, load_backbone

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


def probe(copies, rows):
    model = make_pipeline(StandardScaler(), LogisticRegression(C=1, max_iter=300))
    weights = np.tile(shares[rows] / shares[rows].sum() / len(copies), len(copies))
    stacked = np.concatenate([copy[rows] for copy in copies])
    model.fit(stacked, np.tile(labels[rows], len(copies)), logisticregression__sample_weight=weights)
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


plain, inner = encode(resnet)
features = {
    "frozen": lambda: [plain],
    "stain": lambda: [plain, encode(resnet, stain=0.2)[0]],
    "fine-tuned": list,
    "smaller": lambda: [encode(resnet, side=32)[0]],
    "dinov2": lambda: [encode(load_backbone("facebook/dinov2-small"))[0]],
}
print("| Features | Accuracy | By patient, balanced | AUC |\n| --- | --- | --- | --- |")
for name in dict.fromkeys(["frozen", *(sys.argv[1:] or features)]):
    copies = features[name]()
    scores = np.zeros(len(files))
    for rows, held in StratifiedGroupKFold(4, shuffle=True, random_state=0).split(labels, labels, slides):
        scores[held] = (fine_tune(rows) if name == "fine-tuned" else probe(copies, rows))[held]
    right = (scores > 0) == labels
    print(f"| {name} | {right.mean():.1%} | {right @ shares:.1%} | {roc_auc_score(labels, scores):.2f} |", flush=True)
