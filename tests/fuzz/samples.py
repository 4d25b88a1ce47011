"""Sound inputs for each parser."""

from support import ROOT

JSDL, JDML = (
    [file.read_bytes() for file in sorted((ROOT / "examples" / language).glob("*.xml"))]
    for language in ("jsdl", "jdml")
)

_CONDITIONS = [
    "Name = 'a\\'b\\u00e9' AND (Priority >= 0x10 OR NOT Priority <> 101b) AND Name IS NOT NULL",
    "ANY Arguments = '-v' OR EVERY Arguments LIKE 'a' OR Arguments[1] = \"x\" OR Arguments <> {'a', NULL}",
    "StartTime < DATETIME('20240301120000.000000+060') AND ElapsedTime > '00000001000130.000000:000'",
    "(Priority < -1.5e3) IS NOT TRUE OR CIM_Job::Name = NULL OR TRUE",
]
QUERIES = {
    "WQL": [
        *(f"SELECT * FROM JSIM_BatchJob WHERE {each}" for each in _CONDITIONS),
        "select Name, Priority from JSIM_BatchJob where Name not like '%[^a-c_]x_%'",
    ],
    "DMTF:CQL": [
        *(f"SELECT j.* FROM JSIM_BatchJob AS j WHERE {each}" for each in _CONDITIONS),
        "SELECT j.Name FROM JSIM_BatchJob j WHERE j ISA CIM_Job AND j.Name LIKE 'a*.\\.b.*'",
    ],
    "DMTF:FQL": [*_CONDITIONS, "Name LIKE '^(a|b[^x-z\\]]+){2,3}c?(d(e{2,})*)$|.{4}'", "Name LIKE '(a{2}){3}'"],
}

SCRIPTS = [
    b"#!/bin/sh\n#SBATCH -J 'a name' -t 1-02:30:00 --mem=4G\n#SBATCH --array=1-9:2%3 -o out-%3a-%j%%.txt # a\ntrue\n",
    b"#!/bin/sh\n\n#SBATCH -c2 --ntasks 3 -N 1-2 --mem-per-cpu=100 -a 1,3,5 --error=%x.%u\ntrue\n#SBATCH -t 5\n",
]
CRON = ["*/15 1-5,22 * jan-mar mon-fri", "30 2 L * *", "0 0 29 2 *", "0 0 * * 5L", "0 9 LW * 1#2", "*/5 0 0 * * *"]
CRON += ["@daily", "0 0 31 4,6 7"]
# Month, day, day of the week and seconds; then an interval and its anchor.
CALENDARS = ["1 29 0 9000", "11 -1 -7 0", "2 25 1 86399"]
INTERVALS = ["3600 1800000000", "1.5 0"]
WINDOWS = ["mon-fri 20:00-06:00", "sat,sun", "22:00-24:00", "weekends 2:30:15 - 3"]
FIREWALLS = ["tcp 192.0.2.0/24 80,1000-2000", "udp,icmp 2001:db8::/32", "none"]

CONFIGURATIONS = [
    b"""[server]
host = "127.0.0.1"
port = 5988
tls_proxies = ["192.0.2.0/24"]
public_url = "https://batch.example.org:5988"
client_timeout = "90s"
[resources]
slots = 16
memory = "1.5G"
gpus = [0, "GPU-1"]
countable = { licence = 4 }
[jobs]
grace = 2.5
time_zone = "Europe/Paris"
[retention]
max_age = "30d"
max_count = 10
""",
    b"""[hosts.servers.hq]
url = "https://batch.example.org:5988"
accounts.ann = { password_file = "/etc/jsim/hq-ann" }
[hosts.ssh.b]
port = 22
attributes = { Speed = 3.5 }
[site]
applications = [{ name = "Date", executable = "date" }]
launchers.MPI = ["mpiexec", "-n", "{processes}"]
[ldap]
url = "ldaps://ldap.example.org:636"
base = "ou=batch,dc=example,dc=org"
bind_dn = "cn=jsim,dc=example,dc=org"
password_file = "/etc/jsim/ldap-password"
oid_arc = "1.3.6.1.4.1.32473.1"
[staging]
timeout = "1:30:00"
max_upload = 1000
""",
]
GRID_MAPS = [b'# People\n"/C=UK/O=Example Grid/CN=Ann L\\xC3\\xA9e/Email=a@example.org" ann,nobody\n/CN=bob bob\n']
EXIT_RECORDS = [b"137 1 node1\n1800000000.000000001\n1800000009\n0m0.01s 0m0.00s\n1m2.50s 0m0,25s\n"]
