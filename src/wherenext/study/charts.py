"""One look for every chart. Figures are made without pyplot, so they need no screen and share no state."""

import io
import warnings
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wherenext.files.outputs import MARK

_COLOURS = ("#0072b2", "#009e73", "#56b4e9", "#d55e00", "#e69f00", "#cc79a7", "#444444", "#8c6d31")
"""Mostly Okabe and Ito's palette, which colour-blind readers can tell apart."""


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def literal(text: str) -> str:
    """Users' text for a label, which Matplotlib would otherwise read as maths or, in a legend, hide."""
    return text.replace("$", r"\$").replace("_", "\u200b_", text.startswith("_"))


def chart(width: float, height: float, rows: int = 1, columns: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure of this size in inches, and its axes in reading order."""
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, axes


def rendered(figure: Figure, form: Literal["png", "pdf"]) -> bytes:
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the box that is drawn says as much
        figure.savefig(image, format=form, dpi=130, metadata={"Creator" if form == "pdf" else "Software": MARK})
    return image.getvalue()


def png(figure: Figure) -> bytes:
    return rendered(figure, "png")
