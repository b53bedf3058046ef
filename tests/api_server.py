"""As much of a Kubernetes API server as it takes for a ConfigMap, pods, slices and one Node."""

import contextlib
import itertools
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

NAMESPACE, NAME, TOKEN = "monitoring", "counters", "a-token"
_COLLECTION = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
NODE = "node1"
_NODE_STATUS = f"/api/v1/nodes/{NODE}/status"


def _status(code, reason, message):
    return {"kind": "Status", "code": code, "reason": reason, "message": message}


class Collection:
    """Objects that can be listed and watched, but only with this selector."""

    def __init__(self, selector):
        self.selector = selector
        self.items, self.history, self.watches = {}, [], []
        self.lists = 0
        self.lock = threading.Lock()

    def put(self, name, metadata=None, **content):
        self._record("MODIFIED", {"metadata": {"name": name, **(metadata or {})}, **content})

    def delete(self, name):
        self._record("DELETED", self.items[name])

    def _record(self, kind, item):
        with self.lock:
            metadata = item["metadata"] | {"resourceVersion": str(len(self.history) + 1)}
            self.items[metadata["name"]] = item = item | {"metadata": metadata}
            if kind == "DELETED":
                del self.items[metadata["name"]]
            self.history.append(event := {"type": kind, "object": item})
            for events in self.watches:
                events.put(event)

    def listed(self):
        with self.lock:
            self.lists += 1
            version = {"resourceVersion": str(len(self.history))}
            return {"metadata": version, "items": list(self.items.values())}

    def watch(self, since):
        with self.lock:
            self.watches.append(events := queue.Queue())
            for event in self.history[since:]:
                events.put(event)
        return events


class ApiServer:
    def __init__(self, directory):
        self.verbs = {"get", "list", "watch", "patch", "create"}
        self.down = False
        self.data = None
        self.answer = None  # If set, this function of the handler answers every request.
        self.watches = []
        self.collections = {}  # by path
        self.conditions = {}  # the Node's, by type
        self.objects = {}  # others that can be read, by path
        self.closed_namespaces = set()  # Nothing in these may be read.
        self.asked = []  # the path of each GET
        self.events = {}  # by name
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
        self.environment = {"KUBECONFIG": self.kubeconfig, "NO_PROXY": "*", "no_proxy": "*"}

    @property
    def configmap(self):
        metadata = {"namespace": NAMESPACE, "name": NAME, "resourceVersion": "1"}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": self.data}

    @property
    def node(self):
        conditions = list(self.conditions.values())
        return {"status": {"conditions": conditions, "nodeInfo": {"bootID": "first"}}}

    def put(self, **data):
        self.data = data
        self._send("MODIFIED", self.configmap)

    def delete(self):
        self.data = None
        self._send("DELETED", self.configmap)

    def expire_watches(self):
        gone = _status(410, "Expired", "too old resource version")
        self.drop_watches({"type": "ERROR", "object": gone})

    def drop_watches(self, *last_events):
        for watched in (self, *self.collections.values()):
            watches, watched.watches = watched.watches, []
            for events, event in itertools.product(watches, (*last_events, None)):
                events.put(event)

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
        collection = api.collections.get(url.path)
        verb = "watch" if "watch" in query else "list" if collection else "get"
        resource = url.path.rpartition("/")[2] if collection else "configmaps"
        ours = query.get("fieldSelector") == [f"metadata.name={NAME}"]
        credentials = self.headers.get("Authorization", "").replace("Bearer", "bearer")
        closed = any(f"/namespaces/{name}/" in url.path for name in api.closed_namespaces)
        api.asked.append(url.path)
        if api.answer:
            api.answer(self)
        elif api.down:
            self.close_connection = True
        elif verb not in api.verbs or closed or credentials != f"bearer {TOKEN}":
            self._reply(403, _status(403, "Forbidden", f"cannot {verb} {resource}"))
        elif collection and query.get("fieldSelector") == [collection.selector]:
            if verb == "list":
                self._reply(200, collection.listed())
            else:
                self._stream(collection.watch(since=int(query["resourceVersion"][0])))
        elif verb == "watch" and url.path == _COLLECTION and ours:
            api.watches.append(events := queue.Queue())
            if api.data is not None:
                events.put({"type": "ADDED", "object": api.configmap})
            self._stream(events)
        elif found := (api.objects | {_NODE_STATUS: api.node}).get(url.path):
            self._reply(200, found)
        elif url.path == f"{_COLLECTION}/{NAME}" and api.data is not None:
            self._reply(200, api.configmap)
        else:
            self._reply(404, _status(404, "NotFound", "not found"))

    def do_PATCH(self):
        if body := self._admitted("patch"):
            assert self.path == _NODE_STATUS
            assert self.headers["Content-Type"] == "application/strategic-merge-patch+json"
            api = self.server.api
            api.conditions = api.conditions | {c["type"]: c for c in body["status"]["conditions"]}
            self._reply(200, {})

    def do_POST(self):
        if body := self._admitted("create"):
            api, namespace = self.server.api, body["involvedObject"].get("namespace", "default")
            assert self.path == f"/api/v1/namespaces/{namespace}/events"
            if (name := body["metadata"]["name"]) in api.events:
                self._reply(409, _status(409, "AlreadyExists", "already exists"))
            else:
                api.events = api.events | {name: body}
                self._reply(201, body)

    def _admitted(self, verb):
        """Return the request's body, or refuse the request."""
        api, body = self.server.api, self.rfile.read(int(self.headers["Content-Length"]))
        if api.answer:
            api.answer(self)
        elif api.down:
            self.close_connection = True
        elif verb not in api.verbs:
            self._reply(403, _status(403, "Forbidden", f"cannot {verb}"))
        else:
            return json.loads(body)
        return None

    def _reply(self, code, content):
        body = json.dumps(content).encode()
        self._begin(code, "Content-Length", len(body))
        self.wfile.write(body)

    def _stream(self, events):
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
