"""Job documents, through the CLI and through CIM, on a real server."""

import json
import os
import pwd
import re
import time

import psutil
import pytest
import pywbem

from jsim_provider.errors import DeniedError, InvalidError, RefusedError, UnsupportedError
from jsim_provider.languages.document import read_document
from support import ROOT, eventually, program
from support.confinement import criu_config
from support.jsdl import run, shell_job, staged
from support.servers import Server

EXAMPLES = ROOT / "examples"
SITE = """
[site]
applications = [{ name = "Date", executable = "date", arguments = ["+%Z"] }]
launchers.MPI = ["mpiexec.mpich", "-n", "{processes}"]
bandwidth = 1_000_000_000
attributes = { Building = "north" }
"""
SORTED = "".join(sorted((EXAMPLES / "jsdl/words.txt").read_text().splitlines(keepends=True)))
# What each example prints, as a pattern, and the files that it leaves.
RESULTS = {
    "jsdl/application.xml": ("UTC\n", {}),
    "jsdl/fields.xml": ("(one of three\n){3}", {}),
    "jsdl/file-sweep.xml": ("rate = 0.1rate = 0.2rate = 0.3", {}),
    "jsdl/file-system.xml": ("/tmp\n", {}),
    "jsdl/hello.xml": ("hello, world\n", {}),
    "jsdl/hpc-profile.xml": ("", {"hpc.txt": "hpc\n"}),
    "jsdl/limits.xml": ("64\n", {}),
    "jsdl/resources.xml": ("the host fits\n", {}),
    "jsdl/spmd.xml": ("(one of two\n){2}", {}),
    "jsdl/staging.xml": ("", {"sorted.txt": SORTED}),
    "jsdl/sweep.xml": ("".join(f"{colour} run-{n}.dat\n" for colour in ("red", "blue") for n in (1, 2, 4)), {}),
    "jdml/alternatives.xml": (r"[1-9]\d* os-release\n", {}),
    "jdml/hello.xml": ("hello, world\n", {}),
    "jdml/managers.xml": (".+\n", {}),
    "jdml/requirements.xml": (f".*{time.gmtime().tm_year}\n", {}),
    "jdml/sandboxes.xml": ("", {"sorted.txt": SORTED}),
}
CONFINED = {"checkpoint.xml": "", "firewall.xml": "walled in\n", "interactive.xml": r"/dev/pts/\d+\s+"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("site") / "state", slots=4, config=SITE).start()
    yield server
    server.close()


def test_every_example_is_tested():
    tested = {*RESULTS, "jsdl/lifetime.xml", *(f"jsdl/{name}" for name in CONFINED)}
    assert {str(path.relative_to(EXAMPLES)) for path in EXAMPLES.glob("j*/*.xml")} == tested


@pytest.mark.parametrize("example", RESULTS)
def test_an_example_does_what_it_says(server, tmp_path, example):
    if "spmd" in example:
        program("mpiexec.mpich")
    ids = server.jsim("submit", "-f", EXAMPLES / example).stdout.split()
    assert {server.finished(each).status for each in ids} == {"Completed"}
    printed, files = RESULTS[example]
    assert re.fullmatch(printed, b"".join(map(server.client.output, ids)).decode())
    server.client.fetch(ids[0], folder=tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_the_lifetime_example_runs_only_in_its_windows(server):
    document = (EXAMPLES / "jsdl/lifetime.xml").read_bytes()
    hour = time.gmtime().tm_hour
    zones = [f"Etc/GMT{(hour - local + 12) % 24 - 12:+d}" for local in (23, 12)]
    night, noon = (server.client.submit_document(document, time_zone=zone).id for zone in zones)
    assert server.finished(night).status == "Completed"
    assert server.client.output(night) == b"off peak\n"
    if time.gmtime().tm_wday in (1, 2, 3):
        assert server.client.job(noon).state == "scheduled"


@pytest.mark.parametrize(("example", "printed"), CONFINED.items())
def test_a_confined_example_runs(start_server, example, printed):
    server = start_server(config=criu_config())
    job = server.finished(server.jsim("submit", "-f", EXAMPLES / "jsdl" / example).stdout.strip())
    assert job.status == "Completed"
    assert re.fullmatch(printed, server.client.output(job.id).decode())


def test_validate_finds_what_any_server_would_refuse(server, tmp_path):
    path = tmp_path / "job.xml"
    for document, code, cause in (
        (shell_job("x", posix="<Output>o</Output>").replace("<POSIX", "<inout>TTY</inout><POSIX"), 2, "name files"),
        (shell_job("x", "<Resources><Network/></Resources><delegation>1</delegation>"), 2, "needs a Network rule"),
        (shell_job("x", "<JobFaultTolerance><ContainerType>OpenVZ</ContainerType></JobFaultTolerance>"), 0, "refuse"),
    ):
        path.write_text(document)
        assert cause in server.jsim("validate", path, code=code).stderr


def test_validate_needs_no_server_and_names_the_line(server, tmp_path):
    nowhere = {"JSIM_STATE_DIR": str(tmp_path / "none")}
    path = tmp_path / "job.xml"
    path.write_text(shell_job("x", "<Odd/>", posix='<Environment name="A">b=c</Environment>'))
    facts = json.loads(server.jsim("validate", path, "--json", env=nowhere).stdout)
    assert (facts["count"], facts["executable"], facts["arguments"]) == (1, "sh", ["-c", "x"])
    assert facts["environment"] == {"A": "b=c"}
    assert "Odd" in facts["warnings"][0]
    assert "Odd" in server.jsim("submit", "-f", path).stderr
    path.write_text(shell_job("x", posix="\n\n<WallTimeLimit>soon</WallTimeLimit>"))
    for verb in (["validate"], ["submit", "-f"]):
        assert f"{path}: line 3: WallTimeLimit" in server.jsim(*verb, path, code=2, env=nowhere).stderr
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "iso-8859-1"])
def test_the_encoding_of_a_file_does_not_change_the_job(server, encoding):
    declared = encoding.removesuffix("-sig").removesuffix("-be")
    text = f'<?xml version="1.0" encoding="{declared}"?>\r\n{shell_job("echo café")}\r\n'
    job = server.finished(server.client.submit_document(text.encode(encoding)).id)
    assert server.client.output(job.id).decode() == "café\n"


def test_a_cim_client_submits_a_document_once_and_exports_it(server):
    wbem, sweep = server.wbem(), (EXAMPLES / "jsdl/sweep.xml").read_text()
    calls = [
        wbem.InvokeMethod("SubmitDocument", "JSIM_BatchService", Document=sweep, Hold=True, RequestID="sweep")[1]
        for _ in range(2)
    ]
    assert calls[0]["JobIDs"] == calls[1]["JobIDs"]
    assert [job.state for job in server.client.jobs(calls[0]["ArrayID"])] == ["held"] * 6
    last = wbem.InvokeMethod("ExportJSDL", "JSIM_BatchService", JobID=calls[0]["JobIDs"][-1])[1]["Document"]
    assert read_document(last).spec.arguments == (b"blue", b"run-4.dat")
    with pytest.raises(pywbem.CIMError, match="line 1: the XML is not well-formed"):
        wbem.InvokeMethod("SubmitDocument", "JSIM_BatchService", Document="<JobDefinition>")


@pytest.mark.parametrize("example", ["jsdl/sweep.xml", "jsdl/staging.xml", "jdml/sandboxes.xml"])
def test_an_export_reads_back_the_same(server, example):
    first = server.jsim("submit", "-f", EXAMPLES / example).stdout.split()[0]
    exported = server.jsim("jsdl", server.client.job(first).array_id or first).stdout
    assert read_document(exported).spec == read_document((EXAMPLES / example).read_bytes()).spec


def test_options_win_over_a_document(server, tmp_path):
    path = tmp_path / "job.xml"
    path.write_text(shell_job("echo $A $B $LEAK; pwd", posix='<Environment name="A">a</Environment>'))
    done = server.jsim("run", "-f", path, "-e", "B=b", "-C", tmp_path, "-n", "renamed", env={"LEAK": "x"})
    assert done.stdout == f"a b\n{tmp_path}\n"
    assert server.client.jobs()[-1].name == "renamed"
    assert "sweep" in server.jsim("submit", "-f", EXAMPLES / "jsdl/sweep.xml", "--array", "1-2", code=2).stderr


def test_streams_are_redirected_in_the_working_directory(server, tmp_path):
    (tmp_path / "in").write_text("read\n")
    streams = (
        f"<Input>in</Input><Output>log</Output><Error>./log</Error><WorkingDirectory>{tmp_path}</WorkingDirectory>"
    )
    assert run(server, "cat; echo err >&2; echo out", posix=streams).status == "Completed"
    assert (tmp_path / "log").read_text() == "read\nerr\nout\n"
    assert run(server, "cat", posix="<Input>none</Input>").status == "Could not start: none: No such file or directory"
    os.mkfifo(tmp_path / "pipe")
    assert run(server, "true", posix=f"<Output>{tmp_path}/pipe</Output>").status.startswith("Could not start")


def test_every_posix_limit_is_applied(server):
    limits = {
        "FileSizeLimit": ("file size", 1 << 20),
        "CoreDumpLimit": ("core file size", 0),
        "DataSegmentLimit": ("data size", 1 << 30),
        "LockedMemoryLimit": ("locked memory", 4096),
        "OpenDescriptorsLimit": ("open files", 33),
        "StackSizeLimit": ("stack size", 1 << 21),
        "ProcessCountLimit": ("processes", 3000),
        "VirtualMemoryLimit": ("address space", 1 << 31),
    }
    terms = "".join(f"<{term}>{value}</{term}>" for term, (_, value) in limits.items())
    table = server.client.output(run(server, "cat /proc/self/limits", posix=terms).id).decode()
    for row, value in limits.values():
        assert re.search(rf"Max {row} +{value} +{value} ", table)
    with pytest.raises(InvalidError, match="hard limit"):
        run(server, "true", posix=f"<OpenDescriptorsLimit>{1 << 40}</OpenDescriptorsLimit>")
    with pytest.raises(UnsupportedError, match="PipeSizeLimit"):
        run(server, "true", posix="<PipeSizeLimit>512</PipeSizeLimit>")


def test_user_and_group_must_be_the_owner_s(server):
    assert run(server, "true", posix=f"<UserName>{pwd.getpwuid(os.getuid()).pw_name}</UserName>").exit_code == 0
    for term in ("UserName", "GroupName"):
        with pytest.raises(DeniedError, match=term):
            run(server, "true", posix=f"<{term}>daemon</{term}>")


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("working_directory", '"Li4="', "out of the sandbox"),
        ("stdout", '"YQA="', "NUL"),
        ("warning_seconds", "-1", "warning time"),
        ("transfers", '[{"name": "a", "sources": ["a"], "upload": "../output"}]', "not uploaded"),
    ],
)
def test_a_field_is_held_to_the_same_rules(server, field, value, cause):
    with pytest.raises(InvalidError, match=cause):
        run(server, "true", f'<jsim:Field name="{field}">{value}</jsim:Field>')


def test_the_site_says_what_it_lacks(server):
    with pytest.raises(UnsupportedError, match="no application called Gaussian"):
        server.client.submit_document((EXAMPLES / "jsdl/application.xml").read_text().replace(">Date<", ">Gaussian<"))
    with pytest.raises(UnsupportedError, match="no FileSystem SCRATCH"):
        run(server, "true", staged("a", "file:///etc/hosts", more="<FilesystemName>SCRATCH</FilesystemName>"))
    with pytest.raises(UnsupportedError, match="transfer:srm"):
        run(server, "true", staged("a", "srm://127.0.0.1/a"))


def at_least(term, value, tolerance=""):
    return f"<Resources><{term}><LowerBoundedRange {tolerance}>{value}</LowerBoundedRange></{term}></Resources>"


def test_requirements_are_judged_against_this_host_now(server):
    totals = {
        "IndividualPhysicalMemory": psutil.virtual_memory().total,
        "IndividualVirtualMemory": psutil.virtual_memory().total + psutil.swap_memory().total,
        "IndividualDiskSpace": psutil.disk_usage(server.state).total,
    }
    for term, total in totals.items():
        with pytest.raises(RefusedError, match=f"never run: {term}"):
            run(server, "true", at_least(term, total + 1))
        assert run(server, "true", at_least(term, total, 'tolerance="0.001"')).exit_code == 0
        short = server.client.submit_document(shell_job("true", at_least(term, total, 'tolerance="1"'))).id
        assert f"free {term}" in server.reaches(short, "blocked").status
    assert run(server, "true", at_least("IndividualNetworkBandwidth", 1e9, 'tolerance="0.001"')).exit_code == 0
    with pytest.raises(RefusedError, match="IndividualNetworkBandwidth"):
        run(server, "true", at_least("IndividualNetworkBandwidth", 2e9))


def test_a_blocked_job_starts_when_the_host_meets_its_requirements(server):
    uptime = time.clock_gettime(time.CLOCK_BOOTTIME) + 2
    job = server.client.submit_document(shell_job("cut -d' ' -f1 /proc/uptime", at_least("Uptime", uptime))).id
    assert float(eventually(lambda: server.client.output(job))) >= uptime - 0.01


@pytest.mark.parametrize("mode", [0o755, 0o644])
def test_a_slurm_script_s_lines_apply_unless_an_option_is_given(server, tmp_path, mode):
    script = tmp_path / "job.sh"
    script.write_text("#!/bin/sh\n#SBATCH -J fit -t 2 -c 2 -o %x-%j.out\necho $1\n")
    script.chmod(mode)
    done = server.jsim("submit", "--cpus", "1", "-f", "job.sh", "first", cwd=tmp_path)
    job = server.finished(done.stdout.strip())
    assert (job.name, job.wall_time, job.cpus) == ("fit", 120, 1)
    assert (tmp_path / f"fit-{job.id}.out").read_text() == "first\n"
    assert done.stderr == ""


def test_a_script_whose_limit_cannot_be_read_is_refused(server, tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH --time=soon\ntrue\n")
    done = server.jsim("submit", "./job.sh", cwd=tmp_path, code=2)
    assert "line 2: #SBATCH --time: 'soon' is not a time" in done.stderr


def test_a_script_s_lines_are_not_lost_to_its_first_line(server, tmp_path):
    (script := tmp_path / "job.sh").write_text("#SBATCH -J bare\necho ran\n")
    job = server.finished(server.client.submit([script]).id)
    assert (job.name, server.client.output(job.id)) == ("bare", b"ran\n")
    script.write_text("#!/bin/sh\n#SBATCH -t 5\ntrue\n", encoding="utf-8-sig")
    assert "byte order mark" in server.jsim("submit", script, code=2).stderr
    script.write_bytes(b"# which a shell would take for one comment\r#SBATCH -t 5\rtrue\r")
    assert "CR or CRLF" in server.jsim("submit", script, code=2).stderr
    script.write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    script.chmod(0o755)
    assert "CRLF" in server.finished(server.client.submit([script]).id).status


def test_an_uploaded_script_s_lines_apply(server, tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH -J sent -o log\necho ran\n")
    job = server.finished(server.jsim("submit", "--input", "job.sh", "./job.sh", cwd=tmp_path).stdout.strip())
    server.client.fetch(job.id, folder=tmp_path)
    assert (job.name, (tmp_path / "log").read_text()) == ("sent", "ran\n")
