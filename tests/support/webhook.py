"""A validating admission webhook on loopback, which the real API server calls."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pgsched.sandbox import objects as k
from pgsched.sandbox.certificates import self_signed
from support.waiting import eventually

_KIND = "ValidatingWebhookConfiguration"


class Webhook(ThreadingHTTPServer):
    """It sees the writes to some resources in one namespace. It holds them until `release`, or answers `code`."""

    request_queue_size = 512

    def __init__(self, cluster, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self._cluster, self.calls, self.code = cluster, [], None
        self.released, self.probed = threading.Event(), threading.Event()
        self._certificate, key = self_signed(folder, "webhook")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._certificate, key)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def intercept(self, namespace, *resources, code=None, names=""):
        """Only for objects whose names start with `names`."""
        self.code, self.names = code, names
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": [*resources, "configmaps"]}
        hook = {
            "name": "tenant.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [rule],
            "clientConfig": {
                "url": f"https://127.0.0.1:{self.server_port}/",
                "caBundle": base64.b64encode(self._certificate.read_bytes()).decode(),
            },
        }
        self._cluster.create(k.manifest("admissionregistration.k8s.io/v1", _KIND, "tenant", webhooks=[hook]))
        self._probe_path = f"/api/v1/namespaces/{namespace}/configmaps?dryRun=All"
        eventually(self._is_in_force, "the webhook is called")

    def release(self):
        self.code = None
        self.released.set()

    def close(self):
        self.release()
        self._cluster.delete(_KIND, "tenant")
        eventually(lambda: not self._is_in_force(), "the webhook is no longer called")
        self.shutdown()
        self.server_close()

    def _is_in_force(self):
        self.probed.clear()
        self._cluster.request("POST", self._probe_path, {"metadata": {"name": "probe"}})
        return self.probed.is_set()

    def verdict(self, request):
        if request["dryRun"]:
            self.probed.set()
        elif request.get("name", "").startswith(self.names):
            self.calls.append(request.get("name"))
            if code := self.code:
                return {"allowed": False, "status": {"code": code, "message": "not now"}}
            self.released.wait()
        return {"allowed": True}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        body = json.dumps(review | {"response": {"uid": request["uid"], **self.server.verdict(request)}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
