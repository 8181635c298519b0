"""What BreakHis's file names say (Spanhol et al., 2016)."""

from __future__ import annotations

import re
from typing import NamedTuple

SUBTYPES = {
    "A": "adenosis",
    "F": "fibroadenoma",
    "PT": "phyllodes tumor",
    "TA": "tubular adenoma",
    "DC": "ductal carcinoma",
    "MC": "mucinous carcinoma",
    "LC": "lobular carcinoma",
    "PC": "papillary carcinoma",
}
"""In the order of the TFRecords' labels. The first four are benign."""

_NAME = re.compile(rf"SOB_[BM]_({'|'.join(SUBTYPES)})[-_](\d+-\d+[A-Z]*)-(\d+)X?-\d+", re.IGNORECASE)
_SLIDE = re.compile(r"(?:SOB_[BM]_[A-Z]+[-_])?((?:\d+-)?\d+)([A-Z]*)", re.IGNORECASE)


class Name(NamedTuple):
    image: str
    """Without its suffix, or anything that a copy added."""
    subtype: str
    slide: str
    case: str
    magnification: int


def parse_name(name: str) -> Name | None:
    if not (match := _NAME.search(name)):
        return None
    return Name(match[0].upper(), match[1].upper(), *slide_and_case(match[2]), int(match[3]))


def slide_and_case(text: str) -> tuple[str, str]:
    """Slide ids that differ only in their letters are cut from one case. Any other id is both slide and case."""
    match = _SLIDE.fullmatch(text)
    return (match[1] + match[2].upper(), match[1]) if match else (text, text)


def subtype_of(label: str) -> str | None:
    """The code of a subtype, from its code or its name."""
    spelling = label.casefold().replace("_", " ").replace("tumour", "tumor")
    return next((code for code, name in SUBTYPES.items() if spelling in (code.casefold(), name)), None)


def behaviour(subtype: str) -> str:
    return "benign" if list(SUBTYPES).index(subtype) < 4 else "malignant"
