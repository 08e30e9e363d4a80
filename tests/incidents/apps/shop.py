# SPDX-License-Identifier: MIT
"""A thread for each connection, under one interpreter lock: python3 shop.py PORT."""

import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

news = threading.Condition()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        _, route, *numbers = self.path.split("/")
        body = str(getattr(self, route)(*map(int, numbers))).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

    def hello(self):
        return "hello"

    def trim(self, spaces):
        """Takes time by the square of `spaces`, and never lets go of the lock."""
        re.search(r"\s+$", " " * spaces + "x")
        return threading.get_native_id()

    def poll(self, ms):
        with news:
            return "news" if news.wait(ms / 1000) else "timeout"

    def publish(self):
        with news:
            news.notify_all()
        return "sent"


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
print("listening", flush=True)
server.serve_forever()
