"""A signed-in user of the console."""

import http.client
import json
from urllib.parse import urlencode, urlsplit

from harness import expect


class Browser:
    def __init__(self, address):
        self._http, self.headers = http.client.HTTPConnection(urlsplit(address.url).netloc), {}
        response = self._send(
            "POST", "/console/sign-in", urlencode({"name": address.user, "password": address.password})
        )
        cookie = response.headers["set-cookie"].partition(";")[0]
        self.headers = {"Cookie": cookie, "X-Console-Key": json.load(response)["key"]}

    def _send(self, method, path, body=None):
        self._http.request(method, path, body, self.headers)
        response = self._http.getresponse()
        expect(f"The status of {method} {path}", response.status, 200)
        return response

    def get(self, path):
        return self._send("GET", path).read()

    def post(self, path, **form):
        return self._send("POST", path, urlencode(form)).read()

    def close(self):
        """The next request connects again."""
        self._http.close()
