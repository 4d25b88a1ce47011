"""The manual is true: its commands work as they are written, its links lead somewhere, and it leaves nothing out."""

import compileall
import os
import re
import subprocess
import sys
import textwrap
from itertools import pairwise

import click
import msgspec
import pytest

from jsim_provider.cli.main import jsim
from jsim_provider.config import Config
from support import ROOT, reference_dir
from support.confinement import require_root
from support.manual import PAGES, blocks, machine, tokens

BLOCKS = [(name, block) for name, page in PAGES.items() for block in blocks(page)]


@pytest.fixture(scope="module")
def _compiled():
    """The reader's account can't write bytecode, so each of its commands would compile the package anew."""
    compileall.compile_dir(ROOT / "src", quiet=2)


@pytest.mark.usefixtures("_compiled")
@pytest.mark.parametrize("page", sorted({name for name, block in BLOCKS if block.is_step}))
def test_a_page_can_be_followed(page):
    require_root()
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": ROOT / "tests", "JSIM_REFERENCE_DIR": reference_dir()}
    command = machine.command(sys.executable, "-m", "support.manual", page)
    assert subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, timeout=150).returncode == 0


def test_few_blocks_are_not_run():
    excused = [(name, block.detail) for name, block in BLOCKS if block.mark == "not run"]
    assert len([reason for _, reason in excused if not reason.startswith("no package has")]) <= 2, excused
    assert all(reason for _, reason in excused)
    assert {name for name, block in BLOCKS if block.mark == "installs"} == {"README"}
    drawings = [name for name, block in BLOCKS if not (block.language or block.mark)]
    assert set(drawings) <= {"architecture", "job-states", "ldap"}, "a block of commands needs its language"


def test_excerpts_are_in_their_files():
    for name, block in BLOCKS:
        if block.mark == "from":
            source = (ROOT / block.detail).read_text()
            excerpt = textwrap.dedent(block.text)
            assert any(textwrap.indent(excerpt, "    " * depth) in source for depth in range(3)), name


def test_the_class_reference_is_up_to_date():
    generated = subprocess.check_output([sys.executable, ROOT / "tools/class_reference.py"], text=True)
    assert PAGES["classes"].read_text() == generated, "run `make docs`"


def inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def links(page):
    """Each as the file and the anchor."""
    for token in inline(page):
        if (target := token.attrs.get("href") or token.attrs.get("src")) and "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = [text.content for mark, text in pairwise(tokens(page)) if mark.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_links_and_their_anchors_lead_somewhere():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES.values()
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_leads_to_the_index_and_that_to_every_page():
    pages = set(ROOT.glob("docs/**/*.md"))
    assert pages <= set(PAGES.values()), "two pages have one name"
    assert PAGES["index"] in {file for file, _ in links(PAGES["README"])}
    assert pages - {file for file, _ in links(PAGES["index"])} == {PAGES["index"]}


def commands(command=jsim, path="jsim"):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def code_in(*pages):
    return [token.content for page in pages for token in inline(page) if token.type == "code_inline"]


def test_the_files_that_the_text_names_exist():
    code = code_in(*PAGES.values())
    named = re.findall(r"(?<![\w/])(?:bench|examples|mock_env|mof|tests)/[\w./-]*", " ".join(code))
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_help_or_the_manual_explains_every_command_and_option():
    in_the_manual = " ".join(code_in(*PAGES.values())).split()
    for path, command in commands():
        assert command.help, path
        assert not command.hidden, path
        for option in (each for each in command.params if isinstance(each, click.Option)):
            assert not option.hidden, (path, option.name)
            assert option.help or option.opts[-1] in in_the_manual, (path, option.opts)


def test_every_command_is_in_the_manual():
    code = code_in(*PAGES.values()) + [block.text for _, block in BLOCKS]
    named = set(re.findall(r"(?:\bjsim |^)([\w-]+)", "\n".join(code), re.MULTILINE))
    assert set(jsim.list_commands(click.Context(jsim))) - named == set()


def test_the_commands_and_options_that_the_text_names_exist():
    known = dict(commands())
    for line in code_in(*PAGES.values()):
        if called := re.match(r"jsim( [a-z][a-z-]*)+", line):
            path = max((each for each in known if f"{called[0]} ".startswith(f"{each} ")), key=len)
            assert path == called[0] or not isinstance(known[path], click.Group), line
            options = {name for each in known[path].params for name in each.opts + each.secondary_opts}
            assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", line.partition(" -- ")[0])) <= options, line


def keys(kind):
    """Those of a section, and of the tables in it."""
    if isinstance(kind, msgspec.inspect.StructType):
        for field in kind.fields:
            yield from list(keys(field.type)) or [field.encode_name]
    for inner in filter(None, (getattr(kind, part, None) for part in ("value_type", "item_type"))):
        yield from keys(inner)


@pytest.mark.parametrize("section", msgspec.inspect.type_info(Config).fields, ids=lambda section: section.name)
def test_every_setting_is_on_the_page_that_its_section_points_to(section):
    index = PAGES["configuration"]
    row = re.search(rf"^\|[^|]*`\[{section.name}\]` \|.*", index.read_text(), re.MULTILINE)
    pages = [index, *(PAGES[name] for name in re.findall(r"([\w-]+)\.md", row[0] if row else ""))]
    code = code_in(*pages) + [block.text for page in pages for block in blocks(page) if block.language == "toml"]
    assert set(keys(section.type)) - set(re.findall(r"\w+", " ".join(code))) == set()
