"""A real slapd in a scratch folder, and OpenLDAP's own clients pointed at it."""

import base64
import functools
import os
import shutil
import socket
import subprocess

from jsim_provider.server.certificates import generate
from support import BIN, eventually, program
from support.daemons import Daemons, free_ports

SUFFIX = "dc=example,dc=org"
BASE = f"ou=Bätch\\, jobs,{SUFFIX}"
WRITER, PASSWORD = f"cn=jsim,{SUFFIX}", "wr1ter's sécret"
_ADMINISTRATOR = f"cn=admin,{SUFFIX}"

_CONFIG = """\
include /etc/ldap/schema/core.schema
{include}
modulepath /usr/lib/ldap
moduleload back_mdb
TLSCertificateFile {folder}/certificate.pem
TLSCertificateKeyFile {folder}/key.pem
database config
rootdn {administrator}
database mdb
suffix {suffix}
rootdn {administrator}
rootpw admin
directory {folder}/data
maxsize 1073741824
dbnosync
{index}
limits dn.exact={writer} size={size_limit}
access to * by dn.exact={writer} write by * read
"""
_FIRST_ENTRIES = f"""\
dn: {SUFFIX}
objectClass: dcObject
objectClass: organization
o: Example

dn: {BASE}
objectClass: organizationalUnit

dn: {WRITER}
objectClass: person
sn: jsim
userPassword: {PASSWORD}
"""


def export_schema(*options):
    return subprocess.run(
        [BIN / "jsim", "export", "ldap-schema", *options], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@functools.cache
def _default_schema():
    return export_schema("--format", "conf", "--config", os.devnull)


def parse(ldif):
    """Each entry's values by attribute, with its DN under `dn`."""
    entries = []
    for record in filter(str.strip, ldif.replace("\n ", "").split("\n\n")):
        entries.append({})
        for line in record.splitlines():
            name, _, value = line.partition(":")
            text = base64.b64decode(value[1:]).decode(errors="surrogateescape") if value[:1] == ":" else value[1:]
            entries[-1].setdefault(name, []).append(text)
    return entries


def literal(text):
    """For a search filter."""
    return "".join(f"\\{byte:02x}" for byte in text.encode(errors="surrogateescape"))


class Slapd(Daemons):
    def __init__(self, folder, has_schema=True, certified_host="127.0.0.1", size_limit="unlimited"):
        super().__init__(folder, os.environ | {"LDAPNOINIT": "1"})
        folder.mkdir()
        self.port, self.tls_port = free_ports(2)
        self.ldap, self.ldaps = f"ldap://127.0.0.1:{self.port}", f"ldaps://127.0.0.1:{self.tls_port}"
        generate([certified_host], folder / "certificate.pem", folder / "key.pem")
        (folder / "password").write_text(f"{PASSWORD}\n")
        (folder / "jsim.schema").write_text(_default_schema())
        names = {"suffix": SUFFIX, "administrator": _ADMINISTRATOR, "writer": WRITER, "size_limit": size_limit}
        include = f"include {folder}/jsim.schema" * has_schema
        index = "index objectClass,jsimQueueName,jsimBatchJobStatus,jsimAntecedent,jsimDependent eq" * has_schema
        (folder / "slapd.conf").write_text(_CONFIG.format(folder=folder, include=include, index=index, **names))
        self.erase()

    def erase(self):
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        (self.folder / "data").mkdir()
        self.run(program("slapadd"), "-f", "slapd.conf", input=_FIRST_ENTRIES)

    def up(self):
        self.start("slapd", program("slapd"), "-f", "slapd.conf", "-d", "stats", "-h", f"{self.ldap} {self.ldaps}")
        eventually(self._listens)
        return self

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.tls_port)) == 0

    def log(self):
        return (self.folder / "slapd.log").read_text(errors="replace")

    def tool(self, name, *arguments, **options):
        return self.run(
            program(name), "-x", "-H", self.ldap, "-D", _ADMINISTRATOR, "-w", "admin", *arguments, **options
        )

    def add(self, ldif):
        self.tool("ldapadd", input=ldif)

    def search(self, condition="(objectClass=jsim-entry)", base=SUFFIX, scope="sub"):
        return parse(self.tool("ldapsearch", "-LLL", "-b", base, "-s", scope, condition))

    def values(self, attribute, condition):
        return sorted(value for entry in self.search(condition) for value in entry.get(attribute, ()))

    def settings(self, **changes):
        """The section of jsim's configuration that points here."""
        files = {"password_file": self.folder / "password", "ca_file": self.folder / "certificate.pem"}
        settings = {"url": self.ldaps, "base": BASE, "bind_dn": WRITER, "retry_interval": "0.2", **files, **changes}
        return "[ldap]\n" + "".join(f"{name} = '{value}'\n" for name, value in settings.items() if value)
