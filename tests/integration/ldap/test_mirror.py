"""A configured directory, which is a real slapd, follows the server."""

import re
from contextlib import closing

import psutil
import pytest
import pywbem

from jsim_provider.client.ldif import LdifConnection
from jsim_provider.ldap.mirror import MAX_NOTED
from support import eventually, is_alive, program
from support.slapd import BASE, WRITER, literal, parse

JOBS = "(objectClass=CIM-BatchJob)"
# These change by themselves; a capability does when its trial ends.
GAUGES = {"CIM-OperatingSystem", "CIM-CIMOMStatisticalData", "JSIM-HostCapability"}


def states(slapd):
    return {each["jsimJobID"][0]: each["jsimState"][0] for each in slapd.search(JOBS)}


def contents(entries):
    steady = (each for each in entries if each["objectClass"][0] not in GAUGES)
    return {(each["jsim-keys"][0], name, *each[name]) for each in steady for name in each if not is_dn(each[name][0])}


def is_dn(value):
    """slapd respells these. The digest covers them."""
    return value.startswith("jsim-keys=")


def comes_into_step(slapd, server):
    def is_in_step():
        exported = b"".join(connection.ldif(BASE)).decode()
        return contents(slapd.search()) == contents(parse(exported))

    with closing(LdifConnection(server.address)) as connection:
        eventually(is_in_step)


def logs(server, text):
    eventually(lambda: text in server.log.read_text())


def writer_of(server):
    (writer,) = (each for each in psutil.Process(server.process.pid).children() if "ldap" in each.cmdline()[-1])
    return writer


@pytest.mark.parametrize("scheme", ["ldaps", "ldap"])
def test_changes_arrive_over_tls_without_a_sweep(slapd, start_server, scheme):
    server = start_server(config=slapd.settings(url=getattr(slapd, scheme), refresh="1h"))
    client, queue = server.client, " Große, a+b"
    comes_into_step(slapd, server)
    client.create_queue(queue)
    client.create_recurring("nightly", ["echo", "secret"], cron="0 3 1 1 *")
    first = server.shell("sleep 600 # secret", queue=queue)
    second = server.shell("true", after=[first])
    running = f"(&{JOBS}(jsimQueueName={literal(queue)})(jsimBatchJobStatus=7))"
    eventually(lambda: slapd.values("jsimJobID", running) == [first])
    eventually(lambda: slapd.values("jsimName", "(jsimRunningJobs=1)") == [queue])
    for name in ("CIM-OSServicingJob", "JSIM-JobDependency", "CIM-RecurringBatchJob"):
        eventually(lambda name=name: slapd.search(f"(objectClass={name})"))
    assert "secret" not in repr(slapd.search())

    client.cancel(first)
    server.finished(second)
    comes_into_step(slapd, server)
    assert states(slapd)[first] == "cancelled"
    client.delete(first)
    client.delete_queue(queue)
    client.delete_recurring("nightly")
    comes_into_step(slapd, server)
    assert list(states(slapd)) == [second]
    assert set(re.findall(rf'BIND dn="{WRITER}" mech=SIMPLE .* ssf=(\d+)', slapd.log())) in ({"128"}, {"256"})
    assert "directory" not in server.log.read_text()


def test_a_moved_job_takes_its_associations_along(slapd, start_server):
    server = start_server(config=slapd.settings(refresh="1h"))
    server.client.create_queue("other")
    first = server.shell("true", hold=True)
    server.shell("true", after=[first])
    comes_into_step(slapd, server)
    server.client.move(first, "other")
    eventually(lambda: "other" in "".join(slapd.values("jsimAntecedent", "(objectClass=JSIM-JobDependency)")))
    assert slapd.values("jsimQueueName", JOBS) == ["default", "other"]


def test_it_catches_up_after_outages_and_restarts(slapd, start_server):
    server = start_server(config=slapd.settings(refresh="1h"))
    doomed, held, _ = (server.shell("true", hold=True) for _ in range(3))
    comes_into_step(slapd, server)
    slapd.stop("slapd")
    server.client.delete(doomed)
    server.client.release(held)
    server.finished(held)
    logs(server, "is not being kept in step")
    slapd.up()
    comes_into_step(slapd, server)
    logs(server, "is in step again")

    slapd.stop("slapd")
    server.client.delete(held)
    writer = writer_of(server)
    server.kill()
    eventually(lambda: not is_alive(writer.pid))
    slapd.up()
    seen = len(slapd.log())
    comes_into_step(slapd, server.start())
    assert len(states(slapd)) == 1
    assert " ADD " not in slapd.log()[seen:]

    writer_of(server).kill()
    server.shell("true", hold=True)
    comes_into_step(slapd, server)


def test_a_directory_filled_by_slapadd_is_taken_over_as_it_is(slapd, server):
    job = server.shell("true", hold=True)
    slapd.stop("slapd")
    slapd.run(program("slapadd"), "-f", "slapd.conf", input=server.jsim("export", "ldif", "--base", BASE).stdout)
    server.stop()
    server.folder.config.write_text(slapd.up().settings())
    later = server.start().shell("true", hold=True)
    comes_into_step(slapd, server)
    assert states(slapd).keys() == {job, later}
    assert re.findall(r'(?:ADD|MOD) dn="jsim-keys=JSIM_BatchJob.JobID\\3D(\d+)', slapd.log()) == [later]


def test_sweeps_refresh_gauges_refill_a_lost_directory_and_spare_what_is_not_ours(slapd, start_server):
    server = start_server(config=slapd.settings(refresh="0.3", name="one"))
    other = start_server("other", config=slapd.settings(name="two"))
    other.shell("true", hold=True, name="theirs")
    server.shell("sleep 600", name="ours")
    eventually(lambda: slapd.values("jsimName", JOBS) == ["ours", "theirs"])
    elapsed = eventually(lambda: slapd.values("jsimElapsedTime", JOBS))
    eventually(lambda: slapd.values("jsimElapsedTime", JOBS) > elapsed)

    root = f"jsim-keys=one,{BASE}"
    stray = "objectClass: jsim-container\njsim-digest: 0"
    slapd.add(
        f"dn: ou=beside,{BASE}\nobjectClass: organizationalUnit\n\n"
        f"dn: ou=within,{root}\nobjectClass: organizationalUnit\n\n"
        f"dn: jsim-keys=stray,{root}\n{stray}\n"
    )
    eventually(lambda: not slapd.search("(jsim-keys=stray)"))
    assert slapd.values("ou", "(|(ou=beside)(ou=within))") == ["beside", "within"]
    assert slapd.values("jsimName", JOBS) == ["ours", "theirs"]

    other.stop()
    slapd.stop("slapd")
    slapd.erase()
    slapd.up()
    eventually(lambda: slapd.values("jsimName", JOBS) == ["ours"])


def test_a_second_server_of_the_same_name_waits_until_the_root_is_deleted(slapd, start_server):
    first = start_server(config=slapd.settings(name="same"))
    first.shell("true", hold=True, name="first")
    comes_into_step(slapd, first)
    first.stop()
    second = start_server("second", config=slapd.settings(name="same"))
    second.shell("true", hold=True, name="second")
    logs(second, "is another server's; set ldap.name")
    assert slapd.values("jsimName", JOBS) == ["first"]
    slapd.tool("ldapdelete", "-r", f"jsim-keys=same,{BASE}")
    eventually(lambda: slapd.values("jsimName", JOBS) == ["second"])


def test_jobs_go_on_while_the_directory_hangs(slapd, start_server):
    server = start_server(config=slapd.settings(timeout="1", refresh="1h"))
    comes_into_step(slapd, server)
    slapd.running["slapd"].suspend()
    job = server.shell("true")
    assert server.finished(job).state == "succeeded"
    logs(server, "timed out")
    slapd.running["slapd"].resume()
    eventually(lambda: states(slapd) == {job: "succeeded"})


def test_static_instances_stay_out_of_the_directory(slapd, start_server):
    server = start_server(config=slapd.settings(refresh="1h"))
    comes_into_step(slapd, server)
    mof = 'class Site_Rack { [Key] string Name; }; instance of Site_Rack { Name = "north"; };'
    pywbem.MOFCompiler(server.wbem(), log_func=None).compile_string(mof, "root/cimv2")
    job = server.shell("true", hold=True)
    eventually(lambda: states(slapd) == {job: "held"})
    assert not slapd.search("(jsimName=north)")
    assert "could not be read" not in server.log.read_text()


@pytest.mark.parametrize("size", [MAX_NOTED * 4, MAX_NOTED - 100], ids=["left to a sweep", "noted"])
def test_later_changes_overtake_a_burst(slapd, start_server, size):
    server = start_server(config=slapd.settings(refresh="1h"))
    comes_into_step(slapd, server)
    server.client.submit(["true"], array=f"1-{size}", hold=True)
    eventually(lambda: slapd.search("(jsimJobID=1)"))
    late = server.shell("true", hold=True)
    eventually(lambda: slapd.search(f"(jsimJobID={late})"))
    assert len(slapd.search("(jsimJobID=*)")) < size / 2


def test_a_burst_that_gives_way_is_written_whole(slapd, start_server):
    server = start_server(config=slapd.settings(refresh="1h"))
    comes_into_step(slapd, server)
    server.client.submit(["true"], array="1-100", hold=True)
    eventually(lambda: slapd.search("(jsimJobID=1)"))
    server.shell("true", hold=True)
    eventually(lambda: len(slapd.search("(jsimJobID=*)")) == 101)


@pytest.mark.parametrize("scheme", ["ldaps", "ldap"])
@pytest.mark.parametrize(("host", "trust"), [("127.0.0.1", {"ca_file": None}), ("directory.invalid", {})])
def test_the_password_is_not_sent_past_a_certificate_that_fails(start_slapd, start_server, scheme, host, trust):
    slapd = start_slapd(certified_host=host)
    server = start_server(config=slapd.settings(url=getattr(slapd, scheme), **trust))
    logs(server, "certificate verify failed")
    assert "BIND" not in slapd.log()


def test_the_log_names_what_the_directory_lacks(start_slapd, start_server):
    slapd = start_slapd(has_schema=False, size_limit=10)
    password = (slapd.folder / "password").read_text()
    (slapd.folder / "password").write_text("wrong")
    server = start_server(config=slapd.settings(refresh="0.3"))
    logs(server, "invalidCredentials")
    (slapd.folder / "password").write_text(password)
    logs(server, "is the current `jsim export ldap-schema` loaded?")
    # As if from before the class was added to the MOF.
    slapd.add(server.jsim("export", "ldap-schema").stdout.replace("JSIM-BatchSAP", "Unused"))
    logs(server, "refuses some entries")
    logs(server, "lift the size limit")
    assert slapd.search("(objectClass=CIM-HostedService)")


def test_a_missing_password_file_stops_the_start(slapd, server):
    server.stop()
    config = server.state.parent / "ldap.toml"
    config.write_text(slapd.settings(password_file=slapd.folder / "missing"))
    assert "ldap.password_file" in server.jsim("serve", "--port", "0", "--config", config, code=2).stderr
