"""The console without a browser: a client that holds what a signed-in page holds."""

import requests
from lxml import html


class Visitor:
    def __init__(self, server, name=None, password=None):
        self.url = server.address.url
        self.http = requests.Session()
        self.http.trust_env = False
        self.http.verify = server.address.ca_file or True
        self.key = ""
        self.answer = self.post(
            "/console/sign-in", name=name or server.address.user, password=password or server.address.password
        )
        self.key = self.answer.json().get("key", "")

    def get(self, path, /, **query):
        return self.http.get(self.url + path, params=query)

    def post(self, path, /, headers=(), **form):
        return self.http.post(self.url + path, form, headers={"X-Console-Key": self.key, **dict(headers)})

    def page(self, path, /, **query):
        response = self.get(path, **query)
        assert response.status_code == 200, (path, response.text)
        return html.fromstring(response.text)

    def errors(self, path, /, **form):
        return self.post(path, **form).json().get("errors", {})
