"""Each strategy's own normal limits: how often they flag healthy people, and how often they find mild glaucoma.

python benchmarks/perimetry_limits.py [--validation]
python benchmarks/perimetry_limits.py --rebuild    # fit the shipped limits again, as after any change of a strategy

Limits are fitted to exams that the observer `people` takes on the SUNY-IU healthy eyes. They are judged on replayed
people, in eyes that the fit never saw.
"""

import json
import sys
from dataclasses import replace

import numpy as np
from common import PERIMETRY, judges, print_markdown

from wherenext.files.atomic import write_atomically
from wherenext.perimetry.analysis.deviations import P_LEVELS, Deviations
from wherenext.perimetry.analysis.normative import fit_norms
from wherenext.perimetry.analysis.norms import bundled_file, bundled_norms
from wherenext.perimetry.core.cohort import Cohort
from wherenext.perimetry.simulation.cohort import read_cohort
from wherenext.perimetry.simulation.observers import Responding
from wherenext.perimetry.simulation.people import fitted_people
from wherenext.perimetry.simulation.simulate import simulate
from wherenext.perimetry.strategies.registry import BUILT_IN, canonical, find_strategy
from wherenext.study.intervals import bootstrap_share
from wherenext.study.splits import split_by_group

EXAMS = 750
"""About this many are simulated for each fit."""
MILD_MD = -6


def examined(name: str, eyes: Cohort, observer: Responding, count: int = EXAMS, seed: int = 0) -> Cohort:
    """The results of a strategy's exams, each eye several times."""
    eyes = Cohort.joined([eyes] * round(count / len(eyes)))
    return replace(eyes, fields=simulate(find_strategy(name), eyes, observer, seed=seed).threshold)


def rebuild() -> None:
    for file in ("sunyiu-healthy", "sunyiu-healthy-10-2"):
        healthy, fitted = read_cohort(PERIMETRY / f"{file}.csv"), {}
        for name in dict.fromkeys(map(canonical, BUILT_IN)):
            strategy = find_strategy(name)
            if getattr(strategy, "grid", None) in (None, healthy.grid):
                norms = fit_norms(examined(name, healthy, fitted_people(), min(EXAMS, 6 * len(healthy))), "SUNY-IU")
                fitted[name] = replace(norms, strategy=name, weights_sha256=getattr(strategy, "sha256", None)).parts()
        write_atomically(bundled_file(healthy.grid, of_exams=True), json.dumps(fitted, separators=(",", ":")) + "\n")


def main() -> None:
    people, healthy, halifax = (
        judges()[1],
        *(read_cohort(PERIMETRY / f"{n}.csv") for n in ("sunyiu-healthy", "halifax-retest")),
    )
    md = Deviations(halifax.fields, halifax.age, bundled_norms(halifax.grid)).md
    mild = halifax[np.flatnonzero([md[halifax.patient == patient].mean() > MILD_MD for patient in halifax.patient])]
    rows = []
    for name in ("fast", "standard", "precise", "zest"):
        fitting, judged = examined(name, healthy, fitted_people()), examined(name, healthy, people, seed=1)
        abnormal, marked = np.zeros(len(judged), dtype=bool), []
        for held in split_by_group(judged.patient, [0.1] * 10, 0):
            norms = fit_norms(fitting[np.flatnonzero(~np.isin(fitting.patient, judged.patient[held]))])
            found = Deviations(judged.fields[held], judged.age[held], norms)
            abnormal[held] = np.not_equal(found.hemifield, "Within normal limits")
            marked.append(found.probability("total"))
        ill = examined(name, mild, people)
        outside = np.equal(Deviations(ill.fields, ill.age, fit_norms(fitting)).hemifield, "Outside normal limits")
        shares = (
            bootstrap_share(hit, np.ones(len(hit)), eyes.patient) for hit, eyes in ((abnormal, judged), (outside, ill))
        )
        points = (f"{np.mean(np.vstack(marked) <= level):.1%}" for level in P_LEVELS[2:])
        rows.append([name, *(f"{share:.1%}" for share in shares), *points])
    print(f"{len(set(mild.patient))} Halifax eyes are mild, with a mean MD over {MILD_MD} dB.\n")
    header = [
        "healthy, not within normal limits",
        "mild, outside normal limits",
        "healthy points at p < 1%",
        "at p < 0.5%",
    ]
    print_markdown(["strategy", *header], rows)


if __name__ == "__main__":
    rebuild() if "--rebuild" in sys.argv else main()
