"""Rebuild what ships in `src/wherenext/perimetry/data` from a cohort of training eyes.

python benchmarks/perimetry_bundle.py TRAINING.csv [--run RUN]...
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.stats import norm, rankdata

from wherenext.files.atomic import write_atomically
from wherenext.files.tables import write_table
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.core.population import BUNDLED, Population
from wherenext.perimetry.simulation.cohort import read_cohort
from wherenext.perimetry.strategies.checkpoints import tuned_for
from wherenext.runs.checkpoint import load_checkpoint, save_checkpoint
from wherenext.runs.folder import Run

EYES, CLUSTERS, SMALLEST_CLUSTER, SHRINKAGE = 200, 16, 30, 0.02


def draw_synthetic(cohort: Cohort, rng: np.random.Generator) -> np.ndarray:
    """Age and thresholds, [eyes, 1 + locations], from a mixture of Gaussian copulas over k-means clusters.

    A cluster keeps only its marginals and their correlations, so no real field is reproduced.
    """
    table = np.column_stack([cohort.age, cohort.fields])
    cluster = kmeans2(cohort.fields, CLUSTERS, minit="++", seed=rng)[1]
    sizes = np.bincount(cluster)
    sizes[sizes < SMALLEST_CLUSTER] = 0
    drawn = []
    for index, count in enumerate(rng.multinomial(EYES, sizes / sizes.sum())):
        if count:
            members = table[cluster == index]
            scores = norm.ppf(rankdata(members, axis=0) / (len(members) + 1))
            correlation = (1 - SHRINKAGE) * np.corrcoef(scores.T) + SHRINKAGE * np.eye(table.shape[1])
            shares = norm.cdf(rng.multivariate_normal(np.zeros(table.shape[1]), correlation, count))
            drawn.append(np.column_stack([np.quantile(m, s) for m, s in zip(members.T, shares.T, strict=True)]))
    return rng.permutation(np.concatenate(drawn)).round()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--run", type=Path, action="append", default=[], help="a run whose best weights ship")
    arguments = parser.parse_args()
    cohort = read_cohort(arguments.cohort)

    counts = Population.of(cohort.grid, cohort.fields).counts
    lines = ["# Training fields with each threshold: a row a tested 24-2 location, a column a dB from 0 to 40."]
    lines += [",".join(map(str, row)) for row in counts]
    write_atomically(BUNDLED / "population.csv", "\n".join(lines) + "\n")

    eyes = draw_synthetic(cohort, np.random.default_rng(0))
    points = cohort.grid.to_points(eyes[:, 1:])
    rows = [
        [f"synthetic-{number}", "OD", "synthetic", int(age), *("" if np.isnan(db) else int(db) for db in field)]
        for number, (age, field) in enumerate(zip(eyes[:, 0], points, strict=True), start=1)
    ]
    columns = ["id", "eye", "type", "age", *(f"l{n + 1}" for n in range(points.shape[1]))]
    write_table(BUNDLED / "synthetic-cohort.csv", columns, rows)

    for path in arguments.run:
        run = Run.open(path, "perimetry")
        name = f"rlperi-{run.config.settings['stop']}" if run.config.learner == "rlperi" else run.config.learner
        checkpoint = load_checkpoint(run.best, tensors=False)
        if "presets" in checkpoint["about"]:  # they are chosen on validation eyes once the weights are final
            checkpoint["about"] |= tuned_for()
        save_checkpoint(BUNDLED / f"{name}.safetensors", checkpoint)


if __name__ == "__main__":
    main()
