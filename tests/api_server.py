"""As much of a Kubernetes API server as it takes to get and watch one ConfigMap."""

import contextlib
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

NAMESPACE, NAME, TOKEN = "monitoring", "counters", "a-token"
_COLLECTION = f"/api/v1/namespaces/{NAMESPACE}/configmaps"


def _status(code, reason, message):
    return {"kind": "Status", "code": code, "reason": reason, "message": message}


class ApiServer:
    def __init__(self, directory):
        self.verbs = {"get", "watch"}
        self.down = False
        self.data = None
        self.watches = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

        self.kubeconfig = directory / "kubeconfig"
        url = f"http://127.0.0.1:{self._server.server_port}"
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": url}}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
        }
        self.kubeconfig.write_text(json.dumps(config))

    @property
    def configmap(self):
        metadata = {"namespace": NAMESPACE, "name": NAME, "resourceVersion": "1"}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": self.data}

    def put(self, **data):
        self.data = data
        self._send("MODIFIED", self.configmap)

    def delete(self):
        self.data = None
        self._send("DELETED", self.configmap)

    def expire_watches(self):
        self._send("ERROR", _status(410, "Expired", "too old resource version"))
        self.drop_watches()

    def drop_watches(self):
        watches, self.watches = self.watches, []
        for events in watches:
            events.put(None)

    def stop(self):
        self.drop_watches()
        self._server.shutdown()
        self._server.server_close()

    def _send(self, kind, content):
        for events in self.watches:
            events.put({"type": kind, "object": content})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        api, url = self.server.api, urlsplit(self.path)
        query = parse_qs(url.query)
        verb = "watch" if "watch" in query else "get"
        ours = query.get("fieldSelector") == [f"metadata.name={NAME}"]
        if api.down:
            self.close_connection = True
        elif verb not in api.verbs or self.headers["Authorization"] != f"Bearer {TOKEN}":
            self._reply(403, _status(403, "Forbidden", f"cannot {verb} configmaps"))
        elif verb == "watch" and url.path == _COLLECTION and ours:
            self._stream(api)
        elif url.path == f"{_COLLECTION}/{NAME}" and api.data is not None:
            self._reply(200, api.configmap)
        else:
            self._reply(404, _status(404, "NotFound", "not found"))

    def _reply(self, code, content):
        body = json.dumps(content).encode()
        self._begin(code, "Content-Length", len(body))
        self.wfile.write(body)

    def _stream(self, api):
        api.watches.append(events := queue.Queue())
        if api.data is not None:
            events.put({"type": "ADDED", "object": api.configmap})
        self._begin(200, "Transfer-Encoding", "chunked")
        for event in iter(events.get, None):
            line = json.dumps(event).encode() + b"\n"
            self.wfile.write(b"%x\r\n%b\r\n" % (len(line), line))
        self.wfile.write(b"0\r\n\r\n")

    def _begin(self, code, *header):
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass
