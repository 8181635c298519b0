"""Our features, as the bags and the table that CLAM and TRIDENT read."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from wherenext.files.errors import InputError
from wherenext.files.folders import new_folder
from wherenext.files.outputs import new_name
from wherenext.files.tables import FORMULA_STARTS, write_table
from wherenext.histology.data.appearance import Appearance, close_looks
from wherenext.histology.data.bags import Bag, write_bag
from wherenext.histology.data.collection import label_for_task, some
from wherenext.histology.data.opening import open_tissue
from wherenext.histology.data.sources import list_specimens, with_cases
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.familiarity import Familiarity
from wherenext.histology.glimpses.features import encode_sites
from wherenext.histology.glimpses.settings import GlimpseSettings
from wherenext.histology.glimpses.survey import Overview
from wherenext.learn.pretrained.backbone import Backbone
from wherenext.learn.pretrained.loading import load_backbone
from wherenext.runs.settings import Layer
from wherenext.study.tracking import Track


class Exported(NamedTuple):
    table: Path
    bags: int
    failures: list[InputError]
    notices: list[str]


def export_bags(source: Path, layers: Sequence[Layer], out: Path, track: Track) -> Exported:
    """Encode every site that holds tissue, into `h5_files/`, `pt_files/` and `labels.csv` of a new folder."""
    settings, failures = GlimpseSettings.layered(("defaults", {"glimpse": 64}), *layers), list[InputError]()
    new_folder(out)
    listed = with_cases(list_specimens(source, failures.append, settings.features), settings.case_pattern)
    backbone, rows, taken = load_backbone(settings.encoder), [], set[str]()
    renamed, doubted = list[str](), list[str]()
    for specimen in track(label_for_task(listed, settings.task, source), "Encoding images"):
        stem = specimen.path.stem + ("" if specimen.offset is None else f"-{specimen.offset}")
        # The table would escape a formula, and then not name the bag.
        safe = f"_{stem[1:]}" if stem.startswith(FORMULA_STARTS) else stem
        name = new_name(Path(f"{safe}.h5"), lambda path: path.stem.casefold() in taken).stem
        try:
            bag, size, faults = _encode(specimen, backbone, settings)
        except InputError as error:
            failures.append(error)
            continue
        write_bag(bag, out / "h5_files" / f"{name}.h5", out / "pt_files" / f"{name}.pt", size)
        taken.add(name.casefold())
        rows.append((specimen.case, name, specimen.label, specimen.name, "; ".join(faults)))
        renamed += [f"{specimen.name} is {name}"] * (name != stem)
        doubted += [f"{name} ({', '.join(faults)})"] * bool(faults)
    if not rows:
        raise failures[0] if failures else InputError("there are no images here", source)
    write_table(table := out / "labels.csv", ["case_id", "slide_id", "label", "source", "cautions"], rows)
    notices = [f"These slide ids are not their files' names: {some(renamed)}."] * bool(renamed)
    notices += [f"Leave these out, as their bags won't show what is wrong: {some(doubted)}."] * bool(doubted)
    return Exported(table, len(rows), failures, notices)


@torch.no_grad()
def _encode(
    specimen: Specimen, backbone: Backbone, settings: GlimpseSettings
) -> tuple[Bag, tuple[int, int], list[str]]:
    """Its bag, its size, and what is wrong with its looks."""
    with open_tissue(specimen, settings) as tissue:
        overview = Overview.of(tissue, settings)
        sites, layout = overview.sites(), overview.layout
        features = encode_sites(tissue, overview, sites, backbone)
        bag = Bag(features, layout.corners(sites), layout.sides[0], Path(settings.encoder).name)
        looks = Appearance.of(overview.pixels, overview.mask, close_looks(tissue, overview.mask), layout.scanned)
        return bag, tissue.size, Familiarity().objections(looks, None)
