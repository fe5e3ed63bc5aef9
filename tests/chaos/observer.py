"""Feeds the ledger from a watch of its own, which shares no code with pgsched's and passes through no relay."""

import contextlib
import json
import ssl
import threading
import time

import urllib3

_PODS = "/api/v1/namespaces/default/pods"
_WATCH_S = 2


class Observer:
    """Hold `changed` to read the ledger. It is notified after each event."""

    def __init__(self, control_plane, ledger, trace_path):
        self._ledger, self._trace_path = ledger, trace_path
        self._url = control_plane.url + _PODS
        self._http = urllib3.PoolManager(
            ssl_context=ssl.create_default_context(cafile=control_plane.certificate),
            headers={"Authorization": f"Bearer {control_plane.token}"},
            retries=False,
            timeout=60,
        )
        self.changed = threading.Condition()
        self._has_ended_cleanly = False

    def run(self, stopping):
        version = None
        with self._http, self._trace_path.open("w", buffering=1) as self._trace:
            while not stopping.is_set():
                began = time.time()
                version = self._watch(version) if version else self._list()
                is_whole = version and self._has_ended_cleanly and time.time() - began >= _WATCH_S - 0.5
                with self.changed:
                    self._ledger.broken_at = None if is_whole else self._ledger.broken_at or began
                stopping.wait(0.05)

    def _list(self):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            reply = self._http.request("GET", self._url)
            if reply.status == 200:
                listed = reply.json()
                with self.changed:
                    self._ledger.see_all(listed["items"])
                    self.changed.notify_all()
                for pod in listed["items"]:
                    self._record("LISTED", pod)
                return listed["metadata"]["resourceVersion"]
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
                change, pod = event["type"], event["object"]
                if change == "ERROR":
                    reply.close()
                    return None if pod["code"] == 410 else version
                version = pod["metadata"]["resourceVersion"]
                if change != "BOOKMARK":
                    with self.changed:
                        self._ledger.see(change, pod)
                        self.changed.notify_all()
                    self._record(change, pod)
            self._has_ended_cleanly = True
        return version

    def _record(self, change, pod):
        metadata, status = pod["metadata"], pod["status"]
        state = "Terminating" if "deletionTimestamp" in metadata else status["phase"]
        reasons = [each["reason"] for each in status.get("conditions", []) if "reason" in each]
        facts = change, metadata["name"], pod["spec"].get("nodeName", "-"), state, *reasons
        print(f"{time.time():.3f}", self._ledger.step, *facts, file=self._trace)
