"""The examples read cleanly, and their commands print what their comments say."""

import os
import subprocess

import pytest
from lxml import etree
from unit.languages.documents import EXAMPLES, jobs_of

from jsim_provider.batch.site import Site, resolve
from jsim_provider.batch.transfers import TemplateFile, fill_template
from jsim_provider.languages.document import read_document

PATHS = sorted(EXAMPLES.glob("j[sd][dm]l/*.xml"))


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_example_gives_no_unplanned_warning(path):
    document = read_document(path.read_bytes())
    assert document.language.lower() == path.parent.name
    assert len(document.warnings) == (path.stem == "managers")


def test_the_jsdl_examples_are_valid(ogf_schema):
    for path in (EXAMPLES / "jsdl").glob("*.xml"):
        ogf_schema.assertValid(etree.parse(path))


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("jsdl/hello", ["hello, world"]),
        ("jdml/hello", ["hello, world"]),
        ("jsdl/file-system", ["/scratch"]),
        ("jsdl/fields", ["one of three"] * 3),
        ("jsdl/sweep", [f"{colour} run-{run}.dat" for colour in ("red", "blue") for run in (1, 2, 4)]),
        ("jsdl/file-sweep", ["rate = 0.1", "rate = 0.2", "rate = 0.3"]),
    ],
)
def test_what_an_example_prints(name, lines, tmp_path):
    printed = []
    for unresolved in jobs_of((EXAMPLES / f"{name}.xml").read_bytes()):
        job = resolve(unresolved, Site(mount_points={"TMP": "/scratch"}))
        for file in job.transfers:
            content = fill_template(TemplateFile(file.name), file.content, job.substitutions)
            (tmp_path / file.name).write_bytes(content)
        environment = os.environb | dict(entry.split(b"=", 1) for entry in job.environment)
        output = subprocess.check_output([job.executable, *job.arguments], cwd=tmp_path, env=environment)
        printed.append(output.decode().strip())
    assert printed == lines
