"""Two network namespaces joined by a veth: the server is in one, and what jobs try to reach in the other."""

import os
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler

import pytest

from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.runner.confinement import linux
from support import program
from support.accounts import unix_account
from support.confinement import require_root
from support.jsdl import shell_job
from support.servers import Server

NEAR = ["127.0.0.1 tcp 7001", "127.0.0.1 tcp 7002", "127.0.0.2 tcp 7001", "::1 tcp 7001"]
FAR = [
    f"{host} {service}"
    for host in ("192.0.2.2", "192.0.2.130", "2001:db8::2", "2001:db8::1:2")
    for service in ("tcp 7001", "tcp 7002", "udp 7001")
]
LINK = ["198.19.255.2 tcp 7001", "fd00::2 tcp 7001"]  # slirp4netns's names for the server's loopback
PINGED = [f"{host} icmp 0" for host in ("192.0.2.2", "192.0.2.130", "2001:db8::2", "2001:db8::1:2", "198.19.255.2")]
PROBE = """
import socket, sys
for target in sys.argv[1:]:
    host, protocol, port = target.split()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    number, echo = (58, 128) if ":" in host else (1, 8)
    kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
    with socket.socket(family, kind, number * (protocol == "icmp")) as link:
        link.settimeout(5)
        try:
            link.connect((host, int(port)))
            link.send(bytes([echo, *[0] * 7]) + b"!" if protocol == "icmp" else b"?")
            if link.recv(99).endswith(b"!"):
                print(target)
        except OSError:
            pass
"""


class Answer(socketserver.BaseRequestHandler):
    def handle(self):
        if isinstance(self.request, tuple):
            self.request[1].sendto(b"!", self.client_address)
        elif self.request.recv(1):
            self.request.send(b"!")


class Web(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(302 if self.path == "/elsewhere" else 200)
        self.send_header("Location", "http://192.0.2.130:8080/")
        self.end_headers()
        self.wfile.write(b"fetched")

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()


def ip(script):
    subprocess.run([program("ip"), "-batch", "-"], input=script, text=True, check=True)


def serve(stack, kind, host, port, handler):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = stack.enter_context(type("Listener", (kind,), {"address_family": family})((host, port), handler))
    threading.Thread(target=listener.serve_forever, args=[0.05]).start()
    stack.callback(listener.shutdown)


def listen(stack, targets):
    for host, protocol, port in map(str.split, targets):
        serve(stack, socketserver.UDPServer if protocol == "udp" else socketserver.TCPServer, host, int(port), Answer)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """This thread moves into the server's namespace, and so does all that it starts."""
    require_root()
    program("nft"), program("slirp4netns")
    with ExitStack() as stack:

        def current():
            return stack.enter_context(open("/proc/thread-self/ns/net")).fileno()

        stack.callback(linux.join, current())
        linux.unshare(["net"])
        near = current()
        linux.unshare(["net"])
        ip(f"""link add far type veth peer name near netns /proc/{os.getpid()}/fd/{near}
            address add 192.0.2.2/24 dev far\n address add 192.0.2.130/24 dev far\n link set far up
            address add 2001:db8::2/64 dev far nodad\n address add 2001:db8::1:2/64 dev far nodad\n""")
        listen(stack, FAR)
        serve(stack, socketserver.TCPServer, "0.0.0.0", 8080, Web)
        linux.join(near)
        ip("address add 192.0.2.1/24 dev near\n address add 2001:db8::1/64 dev near nodad\n link set near up\n")
        listen(stack, NEAR)
        server = Server(tmp_path_factory.mktemp("near") / "state", slots=4).start()
        stack.callback(server.close)
        yield server


def reached(server, targets=FAR + NEAR, **options):
    job = server.finished(server.client.submit([sys.executable, "-S", "-c", PROBE, *targets], **options).id)
    assert job.status == "Completed"
    return server.client.output(job.id).decode().splitlines()


def test_without_rules_everything_answers(server):
    assert reached(server) == FAR + NEAR


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["none"], []),
        (["192.0.2.0/25 tcp 7001"], ["192.0.2.2 tcp 7001"]),
        (["192.0.2.130 7000-7001"], ["192.0.2.130 tcp 7001", "192.0.2.130 udp 7001"]),
        (["2001:db8::/112 udp", "2001:db8::1:2 tcp 7002"], ["2001:db8::2 udp 7001", "2001:db8::1:2 tcp 7002"]),
        (["0.0.0.0/0 ::/0"], FAR),
        (["127.0.0.0/8 tcp 7001"], ["127.0.0.1 tcp 7001", "127.0.0.2 tcp 7001"]),
        (["::1 tcp 7001", "tcp 7002"], [each for each in FAR if "7002" in each] + ["::1 tcp 7001"]),
    ],
)
def test_a_job_reaches_what_its_rules_name_and_no_more(server, rules, expected):
    assert reached(server, FAR + NEAR + LINK, network=rules) == expected


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["icmp"], PINGED[:4]),
        (["192.0.2.0/25 2001:db8::1:2 icmp"], ["192.0.2.2 icmp 0", "2001:db8::1:2 icmp 0"]),
        (["tcp udp"], []),
        (["2001:db8::2"], ["2001:db8::2 icmp 0", *(each for each in FAR if each.startswith("2001:db8::2 "))]),
    ],
)
def test_a_job_pings_what_its_rules_name_and_no_more(server, rules, expected):
    assert reached(server, PINGED + FAR * (rules != ["tcp udp"]), network=rules) == expected


def test_ping_itself_works_and_roots_job_gets_no_raw_socket_by_it(server):
    ping = f"{program('ping')} -c 1 -W 5 -s 2001"
    raw = f"{sys.executable} -S -c 'import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)'"
    script = f"{ping} 192.0.2.2 && {ping} 2001:db8::2 && ! {ping} 192.0.2.130 && ! {raw}"
    job = server.finished(server.shell(script, network="192.0.2.2 2001:db8::2 icmp"))
    assert job.status == "Completed", server.client.output(job.id, "stderr")
    assert b"PermissionError" in server.client.output(job.id, "stderr")
    unanswered = server.shell(f"{program('ping')} -c 1 -W 0.3 192.0.2.9", network="icmp")
    assert server.finished(unanswered).exit_code == 1


def test_a_document_has_the_same_rules(server):
    network = "<Network><Netmask>192.0.2.0/25</Netmask><Ports>7002,9000-9100</Ports><Proto>TCP</Proto></Network>"
    document = shell_job(
        f'{sys.executable} -c "$PROBE" {" ".join(map(repr, FAR))}', f"<Resources>{network}</Resources>"
    )
    job = server.finished(server.client.submit_document(document, environment={"PROBE": PROBE}).id)
    assert server.client.output(job.id) == b"192.0.2.2 tcp 7002\n"


def test_not_even_roots_job_lifts_the_rules_and_the_hosts_are_untouched(server):
    nft = program("nft")
    script = f'{nft} flush ruleset || {program("ip")} link set tap0 down || {sys.executable} -c "$0" "$@"'
    done = server.jsim("run", "--network", "192.0.2.2 udp", "--", "sh", "-c", script, PROBE, *FAR)
    assert done.stdout == "192.0.2.2 udp 7001\n"
    assert done.stderr.count("not permitted") >= 2
    assert subprocess.check_output([nft, "list", "ruleset"]) == b""


def test_another_users_job_is_held_to_them(server):
    with unix_account() as account:
        client = server.client_as(account.name, server.client.add_account(account.name, "user"))
        script = "id -un; for port in 7001 7002; do : </dev/tcp/192.0.2.2/$port && echo $port; done"
        job = server.finished(client.submit(["bash", "-c", script], network="tcp 7002").id)
        assert client.output(job.id).decode().split() == [account.name, "7002"]


def test_a_queue_denies_by_default_and_bounds_what_is_asked(server):
    server.jsim("queue", "create", "shut", "-o", "network_default=none", "-o", "network_limit=192.0.2.0/25 tcp")
    assert reached(server, queue="shut") == []
    assert reached(server, queue="shut", network="192.0.2.2 tcp 7002") == ["192.0.2.2 tcp 7002"]
    for rule in ("192.0.2.0/24 tcp", "192.0.2.2", "tcp 80"):
        with pytest.raises(RefusedError, match=r"allows: 192\.0\.2\.0/25 tcp"):
            server.shell("true", queue="shut", network=rule)
    with pytest.raises(RefusedError, match="more than queue"):
        server.client.move(server.shell("true", network="udp", hold=True), "shut")
    with pytest.raises(InvalidError, match="more than network_limit"):
        server.client.modify_queue("shut", backend_options=["network_default=udp", "network_limit=tcp"])


def test_the_policy_binds_staging_through_redirects_too(server):
    server.client.create_queue("bound", backend_options=["network_limit=192.0.2.2 tcp 8080"])

    def staged(way, url, queue="bound"):
        staging = f"<DataStaging><FileName>f</FileName><{way}><URI>{url}</URI></{way}></DataStaging>"
        return server.finished(server.client.submit_document(shell_job("touch f; cat f", staging), queue=queue).id)

    assert server.client.output(staged("Source", "http://192.0.2.2:8080/").id) == b"fetched"
    assert staged("Source", "http://192.0.2.2:8080/elsewhere", "default").status == "Completed"
    denial = "network policy does not allow 192.0.2.130 port 8080"
    assert denial in staged("Source", "http://192.0.2.2:8080/elsewhere").status
    job = staged("Target", "http://192.0.2.130:8080/f")
    assert denial in job.status
    with pytest.raises(RefusedError, match=denial):
        server.client.stage_out(job.id)
    assert reached(server, queue="bound") == []
