"""Real listeners for indications, and subscribing them."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pywbem

from support import eventually


def let_pywbem_choose_whom_to_trust(monkeypatch):
    """Under pywbem, requests prefers these variables to the CA file that it is given."""
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Listener:
    """A pywbem.WBEMListener. Until it starts, its port is held and refuses connections."""

    def __init__(self, certificate=None, key=None):
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        port = self._reservation.getsockname()[1]
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{port}"
        self.received = []
        options = {"https_port": port, "certfile": str(certificate), "keyfile": str(key)}
        self._listener = pywbem.WBEMListener("127.0.0.1", **(options if certificate else {"http_port": port}))
        self._listener.add_callback(lambda indication, host: self.received.append(indication))

    def start(self):
        self._listener.start()
        return self

    def close(self):
        self._listener.stop()
        self._reservation.close()

    def wait_for(self, count):
        eventually(lambda: len(self.received) >= count, timeout=60)
        return self.received

    @property
    def numbers(self):
        return [each["SequenceNumber"] for each in self.received]


class Hook(ThreadingHTTPServer):
    """A keep-alive HTTP server that keeps the bodies. `answer` gives a status, headers and a body for each."""

    def __init__(self, answer=lambda body: (200, {}, b"")):
        super().__init__(("127.0.0.1", 0), _HookHandler)
        self.answer = answer
        self.bodies = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _HookHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(body)
        status, headers, reply = self.server.answer(body)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(reply)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def create(wbem, class_name, **properties):
    return wbem.CreateInstance(pywbem.CIMInstance(class_name, properties), namespace="interop")


def subscribe(wbem, url, *queries, name="watch", language="WQL", **properties):
    """One destination, with a filter and a subscription for each query. Gives the subscriptions' paths."""
    handler = create(wbem, "CIM_ListenerDestinationCIMXML", Name=name, Destination=url)
    filters = [
        create(wbem, "CIM_IndicationFilter", Name=f"{name}{number}", Query=query, QueryLanguage=language)
        for number, query in enumerate(queries)
    ]
    return [create(wbem, "CIM_IndicationSubscription", Filter=each, Handler=handler, **properties) for each in filters]


def delivery_status(wbem, name="watch"):
    return wbem.GetInstance(pywbem.CIMInstanceName("JSIM_DeliveryStatus", {"Name": name}, namespace="interop"))
