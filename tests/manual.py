"""Reads the code blocks of the docs, so that tests and benchmarks run what readers will type."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
PAGES = sorted(path.name for path in DOCS.glob("*.md"))
PUBLIC_MODULES = re.findall(r"^::: (\S+)", (DOCS / "api.md").read_text(encoding="utf-8"), re.M)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    """The arguments of each gameagents command in the page's sh blocks."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("gameagents ")]


def write_tutorial_files(folder):
    (folder / "breakthrough.py").write_text(blocks("tutorial.md", "python")[0])
    (folder / "breakthrough.gin").write_text(blocks("tutorial.md", "gin")[0])
