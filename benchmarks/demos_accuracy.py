"""Accuracy on episodes assembled from the public clips: `python benchmarks/demos_accuracy.py [METHOD...]`.

It is `demos compare`, with two changes. One group of people, speakers and noises is the validation set of every fold,
and is never tested. The networks that learned the greeting are also tested on the same people in wide frames.
"By response" is the accuracy for none, a wave, speech, and both or jumping jacks.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from common import DEMOS, print_markdown, wherenext

from wherenext.demos.comparison.compare import fit, settings_of
from wherenext.demos.comparison.scores import Decisions
from wherenext.demos.dataset import Dataset
from wherenext.demos.methods.catalogue import METHODS, OURS
from wherenext.demos.splits import Split
from wherenext.runs.checkpoint import load_checkpoint, save_checkpoint

SETS = {"greeting": ["--task=greeting"], "wide": ["--task=greeting", "--wide"], "play": ["--task=play"]}
TESTED_ON = {"greeting": ["greeting", "wide"], "play": ["play"]}


def assembled(name, folder):
    if not (folder / name).exists():
        wherenext("demos", "assemble", DEMOS, *SETS[name], "--seed=1", "--out", folder / name)
    return Dataset.open(folder / name)


def folds(dataset):
    """The same seed deals the same groups in every task, so no choice is made on anyone who is tested."""
    groups = defaultdict(list)
    for case in dataset.cases:
        groups[case.episode.shares[-1]].append(case)
    validation = groups.pop("group 1")
    for test in groups.values():
        yield Split([case for group in groups.values() if group is not test for case in group], validation, test)


def trained(dataset, split, names, stem):
    """Each method of one fold with its limit of prompts. Weights that are already kept are not trained again."""
    alone = {}
    for name, settings in settings_of(dataset, names, [], "default").items():
        if not (file := Path(f"{stem}-{name}.safetensors")).exists():
            method, prompts = fit(name, settings, dataset, split, alone)
            save_checkpoint(file, {"network": method.network.state_dict(), "prompts": prompts})
        kept, method = load_checkpoint(file), METHODS[name].kind(settings, dataset.index.side, dataset.index.actions)
        alone[name] = kept["network"]
        method.network.load_state_dict(alone[name])
        if name in names:
            yield name, method, kept["prompts"]


def rows(task, names, folder, options):
    sets = {name: assembled(name, folder) for name in TESTED_ON[task]}
    cases, verdicts = defaultdict(list), defaultdict(list)
    for fold, split in enumerate(list(folds(sets[task]))[: options.first]):
        people = {case.episode.participant for case in (split.validation if options.validation else split.test)}
        for name, method, prompts in trained(sets[task], split, names, folder / f"{task}-{fold}"):
            for title, dataset in sets.items():
                own = [case for case in dataset.cases if case.episode.participant in people]
                cases[title, name] += own
                verdicts[title, name] += method.judge(dataset, own, prompts)
    for title, dataset in sets.items():
        decisions = {own: Decisions(cases[title, own], verdicts[title, own], dataset.index.actions) for own in names}
        for name, own in decisions.items():
            figures = own.figures()
            shares = [figures.get(f"accuracy_{kind}") for kind in ("none", "wave", "speech", "both", "jacks")]
            yield [
                *(title, f"`{name}`", len(own.right), f"{figures['accuracy']:.1%}"),
                "" if name == OURS else f"{decisions[OURS].lead_over(own):+.1%}",
                "/".join(f"{share[0]:.0%}" for share in shares if share and share[0] >= 0),
                *(f"{figures['delay'][0]:.1f}", f"{figures['premature'][0]:.1%}"),
            ]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("methods", nargs="*", default=["cloning-same", "cloning", "drqn"], help="besides ours")
parser.add_argument("--task", choices=TESTED_ON, action="append")
parser.add_argument("--validation", action="store_true", help="score the group on which choices are made")
parser.add_argument("--first", type=int, help="only this many of the folds")
parser.add_argument("--keep", type=Path, help="a folder for the datasets and the weights, to go on from")
options = parser.parse_args()
with TemporaryDirectory() as temporary:
    names = list(dict.fromkeys([OURS, *options.methods]))
    print_markdown(
        ["Task", "Method", "Decisions", "Accuracy", "Our lead", "By response", "Delay (s)", "Too soon"],
        (
            row
            for task in options.task or TESTED_ON
            for row in rows(task, names, options.keep or Path(temporary), options)
        ),
    )
