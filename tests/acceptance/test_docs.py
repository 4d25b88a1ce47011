"""The commands and programs in these pages run as they are written."""

import os
import re
import subprocess
import sys

import pytest

from support import BIN, ROOT, program

PAGES = ["README.md", "docs/jobs.md", "docs/administration.md", "docs/model.md", "docs/python.md"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES)
def test_a_page_s_examples_run(page, start_server, tmp_path):
    server = start_server(config="".join(blocks(page, "toml")))
    (tmp_path / "mock_env").symlink_to(ROOT / "mock_env")
    environment = server.environment | {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    commands = [[program("bash"), "-ec", block] for block in blocks(page, "sh")]
    for number, block in enumerate(blocks(page, "python")):
        (script := tmp_path / f"example_{number}.py").write_text(block)
        commands.append([sys.executable, *(["-m", "pytest"] if "def test_" in block else []), script])
    assert commands
    for command in commands:
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done
    if not server.folder.is_locked():
        server.process.wait()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
