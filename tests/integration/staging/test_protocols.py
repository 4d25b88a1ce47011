"""Each protocol against a real server, for the server's own account and for another one."""

import os
import secrets
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from jsim_provider.errors import DeniedError, NotFoundError, RefusedError, UnsupportedError
from jsim_provider.server.certificates import generate
from support import file_servers, program
from support.accounts import unix_account
from support.daemons import USER, Daemons
from support.file_servers import PASSWORD, web_server
from support.jsdl import run, staged
from support.servers import Server

SCHEMES = ["file", "http", "https", "ftp", "sftp", "gsiftp"]


@pytest.fixture(scope="module")
def site():
    """Every file server serves `site.files`, and jsim runs as root with the user ada."""
    with tempfile.TemporaryDirectory(prefix="jsim-site-") as scratch, unix_account() as ada:
        (top := Path(scratch)).chmod(0o755)
        (files := top / "files").mkdir()
        shutil.chown(files, ada.name)
        generate(["127.0.0.1"], *(identity := (top / "web.pem", top / "web.key")))
        daemons = Daemons(top, os.environ)
        with web_server(files, None, True) as http, web_server(files, identity, True) as https:
            try:
                ftp = file_servers.start_ftp(daemons, files)
                sftp, host_key = file_servers.start_sshd(daemons)
                gsiftp = file_servers.start_gridftp(daemons, ada.name, [USER, ada.name])
                (top / "known_hosts").write_text(f"@cert-authority {host_key}{host_key}")
                config = f"""
                    [staging]
                    sandboxes = "{top}/spool/sandboxes"
                    ca_file = "{top}/web.pem"
                    known_hosts = "{top}/known_hosts"
                    retries = 0
                """
                urls = {
                    "file": f"file://{files}",
                    "http": http.url.replace("//", f"//ada:{PASSWORD}@"),
                    "https": https.url.replace("//", f"//ada:{PASSWORD}@"),
                    "ftp": f"ftp://ada:{PASSWORD}@127.0.0.1:{ftp}",
                    "sftp": f"sftp://{ada.name}:{quote(ada.password)}@127.0.0.1:{sftp}{files}",
                    "gsiftp": f"gsiftp://127.0.0.1:{gsiftp}{files}",
                }
                server = Server(top / "state", config=config).start()
                clients = {USER: server.client, ada.name: server.client_as(ada.name, ada.password)}
                yield SimpleNamespace(**locals())
                server.close()
            finally:
                daemons.kill()


def run_as(site, user, script, *parts, **options):
    variables = file_servers.grid_variables(site.top, user)
    return run(site.server, script, *parts, client=site.clients[user], environment=variables, **options)


def new_file(site, content):
    (path := site.files / f"{secrets.token_hex(4)} é.dat").write_bytes(content)
    shutil.chown(path, site.ada.name)
    return path


@pytest.mark.parametrize("is_other", [False, True], ids=["own", "other"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_file_goes_in_and_comes_out(site, scheme, is_other):
    user, url = site.ada.name if is_other else USER, site.urls[scheme]
    source, target = new_file(site, content := os.urandom(3_000_000)), f"{secrets.token_hex(4)}/out"
    files = staged("in/a", f"{url}/{source.name}"), staged("b", target=f"{url}/{target}")
    job = run_as(site, user, "stat -c %U . in in/a; cat in/a in/a > b", *files)
    assert job.status == "Completed"
    assert site.server.client.output(job.id).decode().split() == [user] * 3
    assert (site.files / target).read_bytes() == content * 2


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_missing_source_ends_the_job_with_the_cause_and_no_secret(site, scheme):
    job = run_as(site, site.ada.name, "echo ran", staged("a", f"{site.urls[scheme]}/absent"))
    assert job.state == "failed"
    assert job.status.startswith(f"Stage-in failed: a: from {scheme}://")
    assert any(words in job.status for words in ("404", "No such file", "does not exist"))
    assert site.server.client.output(job.id) == b""
    shown = site.server.pywbemcli("instance", "enumerate", "JSIM_BatchJob").stdout + site.server.log.read_text()
    assert PASSWORD not in shown
    assert site.ada.password not in shown


@pytest.mark.parametrize("scheme", SCHEMES)
def test_creation_flags_hold_at_the_target(site, scheme):
    old, url = new_file(site, b"old and long\n"), site.urls[scheme]

    def deliver(flag, name=old.name):
        return run_as(site, site.ada.name, "echo new > a", staged("a", target=f"{url}/{name}", flag=flag)).status

    assert "dontOverwrite" in deliver("dontOverwrite")
    assert old.read_text() == "old and long\n"
    assert deliver("dontOverwrite", f"{old.name}.2") == deliver("overwrite") == "Completed"
    assert old.read_text() == Path(f"{old}.2").read_text() == "new\n"
    if scheme in ("file", "ftp", "sftp"):
        assert deliver("append") == "Completed"
        assert old.read_text() == "new\nnew\n"
    else:
        with pytest.raises(UnsupportedError, match="append"):
            deliver("append")


@pytest.mark.parametrize("scheme", ["https", "ftp", "sftp"])
def test_a_credential_element_logs_in(site, scheme):
    user, password = (site.ada.name, site.ada.password) if scheme == "sftp" else ("ada", PASSWORD)
    login = f"<Username>{user}</Username><Password>{password}</Password>"
    token = f"<Credential><UsernameToken>{login}</UsernameToken></Credential>"
    uri = f"{scheme}://{site.urls[scheme].partition('@')[2]}/{new_file(site, b'x').name}"
    assert run_as(site, USER, "test -s a", staged("a", uri, more=token)).status == "Completed"


def test_servers_that_are_not_trusted_are_refused(site, start_server):
    plain, name = start_server(), new_file(site, b"x").name
    assert "certificate" in run(plain, "true", staged("a", f"{site.urls['https']}/{name}")).status
    assert "host key" in run(plain, "true", staged("a", f"{site.urls['sftp']}/{name}")).status
    distrustful = file_servers.grid_variables(site.top, USER) | {"X509_CERT_DIR": str(site.files)}
    job = run(plain, "true", staged("a", f"{site.urls['gsiftp']}/{name}"), environment=distrustful)
    assert job.status.startswith("Stage-in failed")
    site.https.script.append(f"{site.urls['http']}/{name}")
    assert "redirect" in run(site.server, "true", staged("a", f"{site.urls['https']}/{name}")).status


def test_gsiftp_is_held_to_the_queue_s_network_policy(site, start_server):
    program("nft"), program("slirp4netns")
    ada, source, url = site.ada, new_file(site, content := os.urandom(300_000)), site.urls["gsiftp"]
    impatient = start_server(config=f'[staging]\ntimeout = "2s"\nretries = 0\nsandboxes = "{site.top}/impatient"')

    def copied(limit, host="127.0.0.1", server=site.server):
        queue, there = f"q{secrets.token_hex(4)}", url.replace("127.0.0.1", host)
        server.client.create_queue(queue, backend_options=[f"network_limit={limit}", "network_default=none"])
        files = staged("a", f"{there}/{source.name}", f"{there}/{source.name}.copy")
        client, variables = server.client_as(ada.name, ada.password), file_servers.grid_variables(site.top, ada.name)
        return run(server, "true", files, client=client, environment=variables, queue=queue).status

    assert f"policy does not allow 127.0.0.1 port {site.gsiftp}" in copied("none")
    assert "must allow the server's data ports" in copied(f"127.0.0.1 tcp {site.gsiftp}", server=impatient)
    assert copied("127.0.0.1 tcp", "localhost") == "Completed"
    assert Path(f"{source}.copy").read_bytes() == content


def test_sftp_uses_the_owner_s_key(site):
    (keys := site.ada.home / ".ssh").mkdir()
    site.daemons.run(program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", keys / "id_ed25519")
    shutil.copy(keys / "id_ed25519.pub", keys / "authorized_keys")
    site.daemons.run("chown", "-R", site.ada.name, keys)
    uri = f"sftp://{site.urls['sftp'].partition('@')[2]}/{new_file(site, b'x').name}"
    assert run_as(site, site.ada.name, "test -s a", staged("a", uri)).status == "Completed"


def test_transfers_have_the_owner_s_rights_and_not_the_server_s(site):
    server, ada = site.server, site.ada.name
    assert run_as(site, ada, "true", staged("a", f"file://{server.folder.credential}")).status.endswith("denied")
    assert run_as(site, ada, "touch a", staged("a", target=f"file://{site.top}/made")).status.endswith("denied")
    job = run_as(site, ada, "echo x > locked; chmod 0 locked; echo y > open")
    client = site.clients[ada]
    with pytest.raises(DeniedError):
        client.fetch(job.id, client.files(job.id, "locked"), site.top / "fetched")
    assert Path(*client.fetch(job.id, client.files(job.id, "open"), site.top / "fetched")).read_text() == "y\n"
    with pytest.raises(DeniedError, match="UserName"):
        run_as(site, ada, "true", posix="<UserName>root</UserName>")
    assert run_as(site, ada, "true", posix=f"<Output>{site.top}/made</Output>").status.endswith("denied")


def test_a_sandbox_and_an_export_are_private(site):
    job, client = run_as(site, USER, "pwd; echo x > a"), site.clients[site.ada.name]
    sandbox = site.server.client.output(job.id).decode().strip()
    assert run_as(site, site.ada.name, f"cat {sandbox}/a").exit_code == 1
    for call in (client.files, client.export_jsdl, client.stage_out):
        with pytest.raises(DeniedError):
            call(job.id)
    site.server.client.delete(job.id)
    assert not os.path.exists(sandbox)
    with pytest.raises(NotFoundError):
        site.server.client.files(job.id)


def test_a_script_that_its_submitter_can_t_read_tells_nothing(site):
    (script := site.top / "private.sh").write_text("#!/bin/sh\n#SBATCH -J hidden --hidden-option\n")
    script.chmod(0o700)
    submitted = site.clients[site.ada.name].submit([script])
    assert (submitted.warnings, site.server.finished(submitted.id).name) == ((), "private.sh")


def test_another_user_s_script_runs_from_a_copy_that_only_they_can_read(site):
    client = site.clients[site.ada.name]
    job = site.server.finished(client.submit(["job.sh"], script='#!/bin/sh\nstat -c "%U %a" "$0"\n').id)
    assert client.output(job.id).decode() == f"{site.ada.name} 500\n"
    client.delete(job.id)


def test_another_user_s_upload_and_sandbox_survive_a_backup(site, start_server, tmp_path):
    target, client = site.top / "later", site.clients[site.ada.name]
    inputs = {"in": new_file(site, b"uploaded")}
    job = run_as(site, site.ada.name, "cp in out", staged("out", target=f"file://{target}/out"), inputs=inputs)
    with pytest.raises(RefusedError, match="denied"):
        client.stage_out(job.id)
    waiting = client.submit(["cat", "in"], inputs=inputs, hold=True).id
    site.server.client.back_up(tmp_path / "restored")
    client.delete(job.id)
    restored = start_server("restored")
    target.mkdir()
    shutil.chown(target, site.ada.name)
    restored.client.stage_out(job.id)
    assert (target / "out").read_text() == "uploaded"
    restored.client.drain(False)
    restored.client.release(waiting)
    assert restored.first_output(waiting) == b"uploaded"


def test_by_default_another_user_s_sandbox_is_in_the_spool(site, server):
    job = run(server, "pwd; stat -c '%U %a' .", client=server.client_as(site.ada.name, site.ada.password))
    sandbox, access = server.client.output(job.id).decode().splitlines()
    assert (os.path.dirname(sandbox), access) == ("/var/spool/jsim", f"{site.ada.name} 700")
    server.client.delete(job.id)
    assert not os.path.exists(sandbox)
