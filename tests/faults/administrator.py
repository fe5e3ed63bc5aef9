"""Writes pgsched.yaml, changes its budgets, and gives commands."""

import json
import time

from faults.workload import NAMESPACES
from pgsched.engine.lifecycle.killed_owners import UNMANAGED
from pgsched.model.decisions import AppRow
from pgsched.model.history import Command
from pgsched.model.pods import Pod
from pgsched.model.requests import Request
from pgsched.sandbox import objects as k

_PLUGINS = (
    {}, {"binpack": True}, {"proportion": True}, {"fairshare": True}, {"shortest-first": False},
    {"capacity": {"strictGuarantees": True}},
)  # fmt: skip


class Administrator:
    def __init__(self, api, database, cluster, workload, trace, random):
        self._api, self._database, self._cluster, self._workload = api, database, cluster, workload
        self._trace, self._random = trace, random
        self.queues = {name: self._draw_queue(name) for name in NAMESPACES}
        self._plugins = random.choice(_PLUGINS) | {"reservations": {"afterSeconds": random.choice([3, 15, 60])}}
        self._config_map = api.create(k.config_map("pgsched-config", self._data()), "admin")
        self._held = []

    def _draw_queue(self, name):
        random = self._random
        queue = {"namespaces": [name], "weight": random.randint(1, 3)}
        choices = {
            "max": {"cpu": random.randint(12, 20)},
            "guaranteed": {"cpu": random.randint(4, 8)},
            "minRunTime": f"{random.randint(2, 10)}s",
            "budget": self._draw_budget(),
        }
        return queue | {key: value for key, value in choices.items() if random.random() < 0.4}

    def _draw_budget(self):
        resources = {"cpu": f"{self._random.randint(50, 900)}s"}
        return {"per": "day", "resources": resources, "whenSpent": self._random.choice(["wait", "idle"])}

    def _data(self):
        self._trace.note("admin", text := json.dumps({"queues": self.queues, "plugins": self._plugins}))
        return {"pgsched.yaml": text}

    def _publish(self):
        self._api.patch("configmaps", self._config_map, {"data": self._data()}, "admin")

    def act(self):
        random = self._random
        command = random.choice(["hold", "hold", "release", "release", "top", "move", "kill", "drain", "budget"])
        if command == "budget":
            self.queues[random.choice(NAMESPACES)]["budget"] = self._draw_budget()
            self._publish()
        elif command == "drain":
            node, at = random.choice(list(self._cluster.sizes)), time.time() + random.uniform(0, 30)
            self._submit(Request("", command, node, arguments={"at": at, "until": at + 15}, by="admin", is_admin=True))
        elif jobs := self._held if command == "release" else self._workload.live:
            waiting = [job for job in jobs if not any("nodeName" in pod["spec"] for pod in job.pods.values())]
            job = random.choice(waiting if waiting and random.random() < 0.7 else jobs)
            self._command(command, job, {"queue": f"root.{random.choice(NAMESPACES)}"} if command == "move" else {})

    def release_all(self):
        for job in self._held:
            self._command("release", job, {})

    def delete_what_outlived_a_kill(self):
        """As the command's answer advises."""
        answers = [entry for _, entry in self._database.state.entries(Command)]
        targets = {entry.request.target for entry in answers if UNMANAGED in entry.result.detail}
        for job in [job for job in self._workload.live if job.app in targets]:
            self._trace.excuses["a Job outlives a kill that came before it was seen"] += 1
            self._workload.end(job, "deleted")

    def raise_budgets(self):
        for queue in self.queues.values():
            if "budget" in queue:
                queue["budget"] = queue["budget"] | {"resources": {"cpu": "1000000s"}}
        self._publish()

    def _command(self, command, job, arguments):
        """As `api/controls.py` makes it, from the app's rows."""
        state, key = self._database.state, f"{job.namespace}/{job.app}"
        if app := state.rows.get((AppRow, key)):
            pods = [pod for pod in state.all(Pod) if pod.app == key]
            members = tuple(dict.fromkeys((*(pod.key for pod in pods), *app.jobs.values(), app.uid)))
            request = Request(
                "", command, app.id, app.namespace, app.uid, arguments, "admin", True, "", 0, members, app.id
            )
            if command == "hold" and job not in self._held:
                self._held.append(job)
            self._submit(request)

    def _submit(self, request):
        if not self._database.is_down:
            self._trace.note("admin", f"{request.command} {request.target} {request.arguments or ''}")
            self._database.submit(request)
