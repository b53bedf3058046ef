"""A scheduler's HTTP API, as a table of replies that a test changes."""

import contextlib
import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler


class JsonServer:
    """A reply is JSON, bytes to send as they are, a status, or a function of the handler."""

    def __init__(self, replies, socket_path=None, tls=None):
        self.replies, self.requests = replies, []
        if socket_path:
            self._server = socketserver.ThreadingUnixStreamServer(str(socket_path), _Handler)
        else:
            self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler)
            self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_address[1]}"
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._server.api, self._server.daemon_threads = self, True
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        api = self.server.api
        api.requests.append((self.path, self.headers))
        reply = api.replies.get(self.path, 404)
        if callable(reply):
            return reply(self)
        self.send_response(reply if isinstance(reply, int) else 200)
        self.end_headers()
        return self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def log_message(self, *_):
        pass
