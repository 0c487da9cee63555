"""The parts of an HTML page that stands alone. All that they are given is taken as plain text."""

import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STYLE = """body { font: 15px system-ui, sans-serif; max-width: 70em; margin: 2em auto;
  padding: 0 1em }
svg { width: 100%; height: auto } table { border-collapse: collapse } p { margin: .3em 0 }
th, td { padding: .25em .7em; text-align: right; border-bottom: 1px solid #ddd }
tr > :first-child { text-align: left; max-width: 24em; overflow-wrap: anywhere }
table + p { margin-top: 1.2em } h1, p { overflow-wrap: anywhere }"""


def tags(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def table(lines: Sequence[Iterable[str]]) -> str:
    """The first line is the header."""
    cells = [tags("th", lines[0]), *(tags("td", line) for line in lines[1:])]
    return "<table>" + "\n".join(f"<tr>{line}</tr>" for line in cells) + "</table>"


def picture(figure: "Figure") -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Creator": None, "Date": None})
    return "<svg" + text.getvalue().partition("<svg")[2]


def document(title: str, parts: Iterable[str], style: str) -> str:
    """`parts` are HTML, and `style` adds to the usual one."""
    head = f'<!doctype html><html lang="en"><meta charset="utf-8">{tags("title", [title])}'
    lines = [head, f"<style>{STYLE}\n{style}</style>{tags('h1', [title])}", *parts]
    return "\n".join([*lines, "</html>\n"])
