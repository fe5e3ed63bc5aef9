"""The chart's release."""

import json
import re
import shlex

from cluster import images
from cluster.images import CHECKOUT
from cluster.isolation import SCRATCH
from cluster.shell import run
from support import eventually

NAMESPACE = "pgsched"
_TIMEOUT_S = 120
# A rollout briefly has four replicas. With the default requests they fill two cores, and would preempt a test's pods.
_BASE_VALUES = {"image": images.PGSCHED, "resources": {"requests": {"cpu": "200m"}}}


class Release:
    def __init__(self, cluster):
        self._cluster = cluster
        self._values = {}

    def install(self, database_url):
        """Run the commands of docs/install.md that come between pushing the image and using it."""
        manual = (CHECKOUT / "docs/install.md").read_text()
        image, commands = re.search(r"^docker push (\S+)\n\n(.+?)\n\n", manual, re.M | re.S).groups()
        commands = re.sub(r"'postgresql://.*'", shlex.quote(database_url), commands.replace(image, images.PGSCHED))
        run("sh", "-ec", commands, cwd=CHECKOUT, env=self._cluster.environment)
        self._await_rollout()

    def upgrade(self, **values):
        """To these values and the defaults of the others. Returns when the old replicas have gone."""
        if values == self._values:
            return
        self._values = values
        file = SCRATCH / "values.json"
        file.write_text(json.dumps(_BASE_VALUES | values))
        chart = CHECKOUT / "deploy/helm/pgsched"
        run("helm", "upgrade", "pgsched", chart, "-n", NAMESPACE, "--values", file, env=self._cluster.environment)
        self._await_rollout()

    def command(self, *arguments):
        """Run `pgsched` in a replica, and return what it prints."""
        return self._cluster.kubectl("-n", NAMESPACE, "exec", "deployment/pgsched", "--", "pgsched", *arguments)

    def replicas(self):
        """Their pods, by name."""
        return {pod["metadata"]["name"]: pod for pod in self._cluster.list("Pod", NAMESPACE)}

    def logs(self):
        return self._cluster.kubectl(
            "-n", NAMESPACE, "logs", "-l", "app.kubernetes.io/name=pgsched", "--tail=-1", "--prefix", "--ignore-errors"
        )

    def is_settled(self):
        deployment = self._cluster.get("Deployment", "pgsched", NAMESPACE)
        status = deployment["status"]
        counts = {len(self.replicas()), status.get("updatedReplicas"), status.get("readyReplicas")}
        is_current = status.get("observedGeneration") == deployment["metadata"]["generation"]
        return is_current and counts == {deployment["spec"]["replicas"]}

    def _await_rollout(self):
        def has_rolled_out():
            for name, pod in self.replicas().items():
                if "CrashLoopBackOff" in str(pod["status"]):
                    raise RuntimeError(f"the replica {name} keeps crashing")
            return self.is_settled()

        eventually(has_rolled_out, "every replica is up to date and ready", _TIMEOUT_S)
