"""The report for a pull request."""

import re

import jinja2

from abtool.folders import shipped
from abtool.report import cells, culprits, wording
from abtool.results import MARKDOWN_END, Commit, Result, outputs_differ


def render(result: Result) -> str:
    text = template("report.md.j2").render(
        result=result, cells=cells, wording=wording, culprits=culprits
    )
    return re.sub(r"\n*$", "\n\n", text, count=1) + MARKDOWN_END.decode()


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {f.__name__: f for f in (code, cell, block, link, plain, ascii)}
    environment.tests |= {"unchanged": wording.is_unchanged, "differing": outputs_differ}
    return environment.get_template(name)


def code(text: str) -> str:
    """Users' text in a line. In a code span it cannot be markup, a mention or an issue link."""
    line = " ".join(wording.printable(text).split())
    ticks = _fence(line, 1)
    pad = " " * ("`" in line)
    return f"{ticks}{pad}{line}{pad}{ticks}" if line else ""


def cell(text: str) -> str:
    """The same in a table, where a pipe ends the cell even inside a code span."""
    return code(text).replace("|", "\\|")


def plain(text: str) -> str:
    """Our own words, around a name or a unit that a saved result could have made anything."""
    return text if re.fullmatch(r"([\w ,.'()/µ-]|: )*", text) and "www." not in text else cell(text)


def block(text: str) -> str:
    """Users' text of several lines."""
    lines = wording.printable(text).strip("\n")
    return f"{_fence(lines, 3)}text\n{lines}\n{_fence(lines, 3)}"


def link(commit: Commit) -> str:
    """A saved result can hold any text where a link belongs."""
    label = code(culprits.short(commit.id))
    is_ours = re.fullmatch(r"https://github\.com/[\w./-]+", commit.link or "")
    return f"[{label}]({commit.link})" if is_ours else label


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
