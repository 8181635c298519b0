"""HTML reports that are one file, with no scripts and no outside assets."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from wherenext.files.atomic import write_atomically
from wherenext.files.outputs import MARK
from wherenext.study.charts import png

Table = tuple[list[str], list[list[str]]]
"""A header and its rows."""

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 68rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin: 2.2rem 0 .4rem; font-size: 1.25rem }
p { max-width: 52rem }
.notice { background: #fff6dd; border-left: 4px solid #e69f00; padding: .5rem .8rem }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; text-align: right; border-bottom: 1px solid #dde2e8 }
td:not(.text) { white-space: nowrap }
thead th { vertical-align: bottom; border-bottom: 2px solid #8893a1 }
.text { text-align: left; padding-left: 0 }
img { max-width: 100%; height: auto }
"""


class Page:
    """A report, built top to bottom. Every string is escaped, so users' text stays text."""

    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._parts = [f"<h1>{self._title}</h1>"]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def code(self, text: str) -> None:
        self._parts.append(f'<pre class="table">{escape(text)}</pre>')

    def notice(self, text: str) -> None:
        """A line that the reader must not miss."""
        self._parts.append(f'<p class="notice">{escape(text)}</p>')

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
        """The first cell of each row names it. Figures line up on the right, after the columns of text."""
        head, body = _row(header, "th", text_columns), "\n".join(_row(row, "td", text_columns) for row in rows)
        head = f"<thead>{head}</thead>\n" if any(header) else ""
        self._parts.append(f'<div class="table"><table>{head}{body}</table></div>')

    def figure(self, figure: Figure, description: str) -> None:
        image = b64encode(png(figure)).decode()
        self._parts.append(f'<img src="data:image/png;base64,{image}" alt="{escape(description)}">')

    def html(self) -> str:
        head = (
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f'<meta name="generator" content="{MARK}">\n'
            f"<title>{self._title}</title>\n<style>{_STYLE}</style>"
        )
        return "\n".join([head, *self._parts, "</html>\n"])

    def write(self, path: Path) -> None:
        write_atomically(path, self.html())


def _row(cells: Sequence[str], tag: str, text_columns: int) -> str:
    html = ""
    for index, cell in enumerate(cells):
        own, style = tag if index else "th", ' class="text"' if index < text_columns else ""
        html += f"<{own}{style}>{escape(cell)}</{own}>"
    return f"<tr>{html}</tr>"
