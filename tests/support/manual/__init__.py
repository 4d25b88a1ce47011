"""The manual's pages and their code blocks.

A comment on the line before a block says what it is, where its language does not:

    <!-- saved as PATH -->      a file that the page's commands or its setting then use
    <!-- from PATH -->          an excerpt of a file of the repository
    <!-- added to PATH -->      lines that a developer would add to a file of the repository
    <!-- output -->             lines that the block before it prints, with … for any text
    <!-- installs -->           followed in a fresh clone by test_installed.py
    <!-- not run: REASON -->
"""

import re
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt

from support import ROOT

PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
_MARK = re.compile(r"<!-- (saved as|from|added to|output|installs|not run):? ?(.*?) ?-->")


class Block(NamedTuple):
    language: str
    text: str
    mark: str | None
    detail: str | None

    @property
    def is_step(self):
        """Whether someone who follows the page does something with it."""
        return self.mark in ("saved as", "output") or (not self.mark and self.language not in ("", "mermaid"))


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks(page):
    found, before = [], ""
    for token in tokens(page):
        if token.type in ("fence", "code_block"):
            mark = _MARK.match(before.strip())
            found.append(Block(token.info, token.content, *(mark.groups() if mark else (None, None))))
        before = token.content
    return found
