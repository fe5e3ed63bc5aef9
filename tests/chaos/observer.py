"""Feeds the ledger from watches of its own, which share no code with pgsched's and pass through no relay."""

import contextlib
import json
import ssl
import threading
import time

import urllib3

from chaos import claims, controls

_PODS = "/api/v1/namespaces/default/pods"
_CONTROLLED = f"/api/v1/namespaces/{controls.NAMESPACE}/pods"
_CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"
_WATCH_S = 2


class Observer:
    """Hold `changed` to read the ledger. It is notified after each event."""

    def __init__(self, control_plane, ledger, orders, logs):
        self.changed = threading.Condition()
        self.watches = [
            _Watch(control_plane, _PODS, ledger, self.changed, _describe_pod, logs / "pods.log"),
            _Watch(control_plane, _CLAIMS, ledger.claims, self.changed, claims.describe, logs / "claims.log"),
            _Watch(control_plane, _CONTROLLED, orders, self.changed, _describe_pod, logs / "controls.log"),
        ]


class _Watch:
    def __init__(self, control_plane, path, ledger, changed, describe, trace_path):
        self._ledger, self._changed, self._describe, self._trace_path = ledger, changed, describe, trace_path
        self._url = control_plane.url + path
        self._http = urllib3.PoolManager(
            ssl_context=ssl.create_default_context(cafile=control_plane.certificate),
            headers={"Authorization": f"Bearer {control_plane.token}"},
            retries=False,
            timeout=60,
        )
        self._has_ended_cleanly = False

    def run(self, stopping):
        version = None
        with self._http, self._trace_path.open("w", buffering=1) as self._trace:
            while not stopping.is_set():
                began = time.time()
                version = self._watch(version) if version else self._list()
                is_whole = version and self._has_ended_cleanly and time.time() - began >= _WATCH_S - 0.5
                with self._changed:
                    self._ledger.broken_at = None if is_whole else self._ledger.broken_at or began
                stopping.wait(0.05)

    def _list(self):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            reply = self._http.request("GET", self._url)
            if reply.status == 200:
                listed = reply.json()
                version = listed["metadata"]["resourceVersion"]
                with self._changed:
                    self._ledger.see_all(listed["items"], int(version))
                    self._changed.notify_all()
                for found in listed["items"]:
                    self._record("LISTED", found)
                return version
        return None

    def _watch(self, version):
        """Returns the version to go on from, or None if the server no longer has what followed it."""
        query = {"watch": 1, "resourceVersion": version, "timeoutSeconds": _WATCH_S, "allowWatchBookmarks": 1}
        self._has_ended_cleanly = False
        with contextlib.suppress(urllib3.exceptions.HTTPError, json.JSONDecodeError):
            reply = self._http.request("GET", self._url, fields=query, preload_content=False)
            if reply.status != 200:
                reply.drain_conn()
                return None if reply.status == 410 else version
            for event in map(json.loads, reply):
                change, found = event["type"], event["object"]
                if change == "ERROR":
                    reply.close()
                    return None if found["code"] == 410 else version
                version = found["metadata"]["resourceVersion"]
                if change != "BOOKMARK":
                    with self._changed:
                        self._ledger.see(change, found)
                        self._changed.notify_all()
                    self._record(change, found)
            self._has_ended_cleanly = True
        return version

    def _record(self, change, found):
        version = found["metadata"]["resourceVersion"]
        print(f"{time.time():.3f}", version, change, *self._describe(found), file=self._trace)


def _describe_pod(pod):
    metadata, status = pod["metadata"], pod["status"]
    state = "Terminating" if "deletionTimestamp" in metadata else status["phase"]
    reasons = [each["reason"] for each in (status, *status.get("conditions", [])) if "reason" in each]
    return metadata["name"], pod["spec"].get("nodeName", "-"), state, *reasons
