"""The console's server, without a browser."""

import http.client
import json
import ssl
from urllib.parse import urlsplit


class Site:
    def __init__(self, url):
        self.url = urlsplit(url)

    def open(self, path, secret=None, body=None, method=None, **headers):
        if self.url.scheme == "https":
            context = ssl.create_default_context()
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection = http.client.HTTPSConnection(self.url.netloc, timeout=30, context=context)
        else:
            connection = http.client.HTTPConnection(self.url.netloc, timeout=30)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"Authorization": f"Bearer {secret}"} if secret else {}
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        return connection.getresponse()

    def ask(self, *arguments, **headers):
        with self.open(*arguments, **headers) as reply:
            return reply.status, reply.read().decode()

    def sign_in(self, link, **headers):
        status, text = self.ask("/sign-in", secret_of(link), "", **headers)
        return json.loads(text)["secret"] if status == 200 else status

    def command(self, secret, *words, **headers):
        return self.ask("/command", secret, json.dumps({"words": words}), **headers)


def secret_of(link):
    return link.partition("#link=")[2]
