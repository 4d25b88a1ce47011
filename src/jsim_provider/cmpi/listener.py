"""Where the provider takes jsim's indications: a port on loopback, inside the WBEM server's process."""

import hmac
import secrets
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from xml.etree import ElementTree

from jsim_provider.cmpi.replies import Instance, read_instance
from jsim_provider.errors import JsimError
from jsim_provider.wire.status import status_of
from jsim_provider.wire.xml_writing import MESSAGE_END, error_xml, message_start

_CLOSE_SECONDS = 0.2


def _refusal(error: JsimError) -> bytes:
    """jsim shows its words in JSIM_DeliveryStatus."""
    failure = error_xml(status_of(error), str(error))
    response = f'<SIMPLEEXPRSP><EXPMETHODRESPONSE NAME="ExportIndication">{failure}</EXPMETHODRESPONSE></SIMPLEEXPRSP>'
    return f"{message_start('1')}{response}{MESSAGE_END}".encode()


class Listener(ThreadingHTTPServer):
    """Anyone on this host can reach its port, but only jsim is told the path.

    If `receive` raises InvalidError, jsim drops that indication. After any other refusal it tries again.
    """

    def __init__(self, receive: Callable[[Instance], None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.receive = receive
        self.path = f"/{secrets.token_hex(24)}"
        self.url = f"http://127.0.0.1:{self.server_port}{self.path}"
        threading.Thread(target=self.serve_forever, args=[_CLOSE_SECONDS], daemon=True).start()

    def close(self) -> None:
        """Take no more connections."""
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = 30
    server: Listener

    def do_POST(self) -> None:
        if not hmac.compare_digest(self.path.encode(), self.server.path.encode()):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        message = ElementTree.fromstring(self.rfile.read(int(self.headers["Content-Length"])))
        (indication,) = message.iterfind(".//EXPPARAMVALUE/INSTANCE")
        try:
            self.server.receive(read_instance(indication))
        except JsimError as error:
            self._answer(_refusal(error))
        else:
            self._answer(b"")

    def _answer(self, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The server's standard error is not ours to fill."""
