import pytest
from unit.languages.documents import jsdl, spec_of, tags

from jsim_provider.batch.application import Application, FileSystem, Parallel
from jsim_provider.batch.site import Site, SiteApplication, resolve
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import UnsupportedError

SITE = Site(
    applications=(
        SiteApplication("Model", "/new", "2", ("--quiet",), ("A=site",)),
        SiteApplication("Model", "/old", "1"),
    ),
    launchers={"OpenMPI": ("mpirun", "-n", "{processes}", "-N{processes_per_host}")},
    mount_points={"HOME": "/home/ann", "TMP": "/tmp"},
)


def named(*application, **fields):
    return JobSpec(**{"executable": b"", "application": Application(*application), **fields})


def test_an_application_is_looked_up_unless_there_is_an_executable():
    spec = resolve(named("model", arguments=(b"x",), environment=(b"A=job",)), SITE)
    assert (spec.executable, spec.arguments, spec.environment) == (
        b"/new",
        (b"--quiet", b"x"),
        (b"A=site", b"A=job"),
    )
    assert resolve(named("Model", "1"), SITE).executable == b"/old"
    assert resolve(named("Unknown", executable=b"own"), SITE).executable == b"own"


def test_spmd_runs_through_the_launcher():
    spec = resolve(named("Model", "1", cpus=8, parallel=Parallel("http://x.invalid/openmpi", threads=2)), SITE)
    assert [spec.executable, *spec.arguments] == [b"mpirun", b"-n", b"4", b"-N4", b"/old"]
    assert spec.environment == (b"OMP_NUM_THREADS=2",)
    assert resolve(spec, SITE) == spec


def test_paths_go_below_their_file_systems():
    program = (
        '<Argument>-i</Argument><Argument filesystemName="HOME">/in</Argument>'
        '<Environment name="T" filesystemName="WORK">a=b</Environment>'
        '<WorkingDirectory filesystemName="HOME"/>'
    )
    staging = tags(DataStaging=tags(FileName="f", FilesystemName="TMP"))
    work = '<FileSystem name="WORK"><MountPoint>/tmp/</MountPoint></FileSystem>'
    spec = resolve(spec_of(jsdl(staging, program=program, resources=work)), SITE)
    assert spec.arguments == (b"-i", b"/home/ann/in")
    assert (spec.environment, spec.working_directory) == ((b"T=/tmp/a=b",), b"/home/ann")
    assert FileSystem("TMP", "/tmp") in spec.file_systems
    assert resolve(spec, SITE) == spec


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (named("Other"), "no application called Other"),
        (named("Model", "3"), "in version 3"),
        (named("Model", parallel=Parallel("x/PVM")), "no launcher for the SPMDVariation PVM"),
        (named("Model", file_systems=(FileSystem("SCRATCH"),)), "no FileSystem SCRATCH; it has HOME, TMP"),
        (named("Model", file_systems=(FileSystem("HOME", "/tmp"),)), "HOME at MountPoint /tmp"),
        (named("Model", file_systems=(FileSystem("MINE", "/etc"),)), "MINE at MountPoint /etc"),
    ],
)
def test_what_the_site_lacks_is_refused_by_name(spec, cause):
    with pytest.raises(UnsupportedError, match=cause):
        resolve(spec, SITE)
