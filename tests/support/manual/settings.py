"""What each page takes for granted, set up before the `yield`, and what must have come of it, checked after."""

import shutil
import site
import subprocess
from pathlib import Path

from jsim_provider.server.certificates import generate
from support import eventually, program, reference_dir
from support.backends import htcondor, slurm, ssh
from support.confinement import CRIU
from support.daemons import Daemons
from support.file_servers import make_grid
from support.manual.machine import HOST
from support.slapd import PASSWORD, SUFFIX, Slapd

FOR_ROOT = {"confinement", "checkpoints", "ldap"}
WITH_FAILING_JOBS = {"quickstart", "python", "indications"}
_ETC = Path("/etc/jsim")


def _folder(path):
    (path := Path(path)).mkdir(parents=True, exist_ok=True)
    return path


def _certify(reader, host, certificate, key):
    generate([host], _folder(_ETC) / certificate, _ETC / key)
    reader.own(_ETC / certificate, _ETC / key)


def _let_pip_install(reader):
    """With no network, so the build uses the installed hatchling. To pip, 0 turns the isolation off."""
    reader.own(site.getsitepackages()[0])
    reader.environment |= {"PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def plain(reader):
    yield


def prints(*lines):
    def setting(reader):
        yield
        reader.saw(*lines)

    return setting


def without_a_server(reader):
    reader.starts_server = False
    yield


def providers(reader):
    _let_pip_install(reader)
    shutil.copytree("examples/provider/acme_projects", _ETC / "acme_projects")
    shutil.unpack_archive(next(reference_dir().glob("dmtf/*.zip")), "/srv/cim-schema")
    yield
    reader.saw('Name = "genome"')


def writing_a_backend(reader):
    _let_pip_install(reader)
    yield


def clusters(reader):
    systems = [module.System(_folder(f"/srv/{name}")) for name, module in (("slurm", slurm), ("condor", htcondor))]
    for system in systems:
        system.start()
    reader.environment |= {"SLURM_CONF": str(systems[0].file), "CONDOR_CONFIG": str(systems[1].file)}
    reader.environment["PATH"] += f":{htcondor.RELEASE}/bin"
    yield
    reader.saw(HOST, HOST, '"debug"')


def ssh_hosts(reader):
    _folder("/run/sshd")
    sshd = ssh.System(_folder("/srv/sshd"))
    sshd.start(listenaddress="127.0.0.1:22")  # beside its own ListenAddress
    reader.save(reader.home / ".ssh/known_hosts", f"*.example.org {(sshd.folder / 'host.pub').read_text()}")
    for key in (reader.home / ".ssh/id_ed25519", _ETC / "keys/ann", _ETC / "keys/bob"):
        reader.save(key, sshd.key.read_text())
    yield
    reader.saw(HOST)


def forwarding(reader):
    for name in ("hq", "lab"):
        reader.start_server(f"jsim serve --host {name}.example.org --tls --state-dir /srv/{name}")
        reader.save(_ETC / f"{name}.pem", Path(f"/srv/{name}/tls-certificate.pem").read_text())
        reader.save(_ETC / f"{name}-ann", Path(f"/srv/{name}/credential").read_text())
    reader.sh("jsim queue create long --state-dir /srv/hq")
    yield
    assert "succeeded" in reader.sh("jsim jobs --queue long --state-dir /srv/hq")


def tls(reader):
    _certify(reader, HOST, "fullchain.pem", "key.pem")
    Path("tls-certificate.pem").symlink_to(reader.folder.path / "tls-certificate.pem")
    reader.typed = reader.folder.credential
    yield
    folders = "".join(f"{kind}_temp_path /tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    listening = f"listen 443 ssl; ssl_certificate {_ETC}/fullchain.pem; ssl_certificate_key {_ETC}/key.pem;"
    server = f"server {{ {listening} proxy_bind 10.0.0.2; include /etc/nginx/snippets/jsim.conf; }}"
    reader.save("/srv/nginx.conf", f"error_log stderr; events {{}} http {{ access_log off; {folders} {server} }}")
    subprocess.run([program("nginx"), "-e", "stderr", "-c", "/srv/nginx.conf"], check=True)
    reader.sh(f"jsim login https://{HOST}:443 --ca-file {_ETC}/fullchain.pem; jsim status")


def soap(reader):
    _certify(reader, HOST, "soap.pem", "soap-key.pem")
    yield


def grid_identity(reader):
    make_grid(Daemons(grid := _folder("/srv/grid"), {}), ["ann"])
    shutil.copytree(grid / "certificates", "/etc/grid-security/certificates", dirs_exist_ok=True)
    reader.save(_ETC / "authorities.pem", (grid / "ca.pem").read_text())
    reader.save(reader.home / ".globus/usercert.pem", (grid / "ann.pem").read_text())
    reader.save(reader.home / ".globus/userkey.pem", (grid / "ann.key").read_text())
    Path("tls-certificate.pem").symlink_to(reader.folder.path / "tls-certificate.pem")
    yield
    reader.saw("Subject…/O=Grid/CN=ann", "Subject…/O=Grid/CN=ann")


def ldap(reader):
    slapd = Slapd(Path("/srv/slapd"), has_schema=False, certified_host="ldap.example.org")
    slapd.ldap, slapd.ldaps, slapd.tls_port = "ldap://127.0.0.1", "ldaps://127.0.0.1 ldapi:///", 636
    # Debian's slapd gives root this right over its socket.
    may_configure = f'authz-regexp ".*cn=peercred,cn=external,cn=auth" cn=admin,{SUFFIX}\n'
    (file := slapd.folder / "slapd.conf").write_text(may_configure + (original := file.read_text()))
    _folder("/run/slapd")
    slapd.up().add(f"dn: ou=batch,{SUFFIX}\nobjectClass: organizationalUnit\n")
    reader.save("admin-password", "admin")
    reader.save(_ETC / "ldap-password", PASSWORD)
    reader.save(_ETC / "ldap-ca.pem", (slapd.folder / "certificate.pem").read_text())
    yield
    eventually(lambda: slapd.search("(objectClass=CIM-BatchQueue)", base=f"ou=batch,{SUFFIX}"))
    file.write_text(f"include {slapd.folder}/jsim.schema\n{original}include /etc/ldap/jsim.conf\n")
    slapd.run(program("slaptest"), "-u", "-f", file)


def interactive(reader):
    Daemons(Path("/srv"), {}).start("display", program("Xvfb"), ":0", "-nolisten", "tcp")
    eventually(Path("/tmp/.X11-unix/X0").exists)
    reader.environment["DISPLAY"] = ":0"
    reader.typed = reader.home / "keys"
    reader.save(reader.typed, "exit\n")
    yield
    reader.saw("sleep 600", "name of display")


def checkpoints(reader):
    reader.environment["PATH"] += f":{Path(program(CRIU)).parent}"
    yield


def metrics(reader):
    yield
    reader.sh("promtool check config prometheus.yml")
    reader.sh('curl -fsS -u "prometheus:$(cat jsim-token)" http://127.0.0.1:5988/metrics | promtool check metrics')


def indications(reader):
    yield
    eventually(lambda: "failed" in Path("failures.log").read_text())


BY_PAGE = {
    "README": without_a_server,
    "quickstart": without_a_server,
    "testing": without_a_server,
    "wbem": prints("JSIM_BatchQueue"),
    "mock": prints("1 passed", "1 passed", "1 passed"),
    "console": prints("http://127.0.0.1:5988/"),
    "staging": prints("sorted.txt"),
    "ssh": ssh_hosts,
    "grid-identity": grid_identity,
    "writing-a-backend": writing_a_backend,
    **{each.__name__: each for each in (providers, clusters, forwarding, tls, soap, ldap)},
    **{each.__name__: each for each in (interactive, checkpoints, metrics, indications)},
}
