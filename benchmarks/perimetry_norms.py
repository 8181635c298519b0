"""The printout's indices against pyvisualfields, and how often healthy eyes are flagged.

python benchmarks/perimetry_norms.py [--rebuild]    # --rebuild fits the shipped norms again first
"""

import contextlib
import io
import json
import sys

import numpy as np
import pandas as pd
from common import PERIMETRY, print_markdown
from PyVisualFields import visualFields

from wherenext.files.atomic import write_atomically
from wherenext.perimetry.analysis.deviations import P_LEVELS, Deviations
from wherenext.perimetry.analysis.normative import fit_norms
from wherenext.perimetry.analysis.norms import bundled_file, bundled_norms
from wherenext.perimetry.simulation.cohort import read_unclipped
from wherenext.study.splits import split_by_group

if "--rebuild" in sys.argv:
    for name in ("sunyiu-healthy", "sunyiu-healthy-10-2"):
        norms = fit_norms(read_unclipped(PERIMETRY / f"{name}.csv"), "SUNY-IU")
        write_atomically(bundled_file(norms.grid), json.dumps(norms.parts()) + "\n")

patients = read_unclipped(PERIMETRY / "halifax-retest.csv")
ours = Deviations(patients.fields, patients.age, bundled_norms(patients.grid))
with contextlib.redirect_stdout(io.StringIO()):
    table = pd.read_csv(PERIMETRY / "halifax-retest.csv")
    total = visualFields.gettd(table)
    pattern = visualFields.getpd(total)
    parts = [total, pattern, visualFields.gettdp(total), visualFields.getpdp(pattern)]
    table = pd.concat([table, *(part.iloc[:, -54:] for part in parts)], axis=1)
    theirs = visualFields.getgl(table)
points = [part.iloc[:, -54:].to_numpy(float)[:, patients.grid.tested] for part in parts]
symbols = [
    ours.probability(name).clip(min=P_LEVELS[1]) == np.where(p <= P_LEVELS[0], p, 1).clip(min=P_LEVELS[1])
    for name, p in zip(("total", "pattern"), points[2:], strict=True)
]
pairs = {"MD (dB)": (ours.md, theirs.tmd), "PSD (dB)": (ours.psd, theirs.psd), "VFI (%)": (ours.vfi, theirs.vfi)}
pairs |= {"Total deviation (dB)": (ours.total, points[0]), "Pattern deviation (dB)": (ours.pattern, points[1])}
print_markdown(
    ["Against pyvisualfields", "Largest difference"],
    [
        *([name, f"{np.max(abs(a - b)):.4f}"] for name, (a, b) in pairs.items()),
        ["Symbols for 5% and 2% that differ", f"{1 - np.mean(symbols):.2%}"],
    ],
)

healthy, flagged = read_unclipped(PERIMETRY / "sunyiu-healthy.csv"), []
for rows in split_by_group(healthy.patient, [0.1] * 10, 0):
    norms = fit_norms(healthy[np.setdiff1d(np.arange(len(healthy)), rows)])
    held = Deviations(healthy.fields[rows], healthy.age[rows], norms)
    at_points = [(held.probability("total") <= level).mean(axis=1) for level in P_LEVELS]
    flagged.append(np.column_stack([*at_points, np.equal(held.hemifield, "Outside normal limits")]))
names = [*(f"Points marked p < {100 * level:g}%" for level in P_LEVELS), "Hemifields outside normal limits"]
at_points = [(ours.probability("total") <= level).mean() for level in P_LEVELS]
ill = [*at_points, np.equal(ours.hemifield, "Outside normal limits").mean()]
print_markdown(
    ["", "Healthy, held out", "Glaucoma"],
    (
        [name, f"{well:.1%}", f"{sick:.1%}"]
        for name, well, sick in zip(names, np.vstack(flagged).mean(axis=0), ill, strict=True)
    ),
)
