"""An event loop on a thread of its own, so that tests can stay synchronous."""

import asyncio
import threading

import pytest
import uvloop
import yaml

from kube.outbox import Outbox
from pgsched.kube.client import Client


class Loop:
    def __init__(self):
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self._clients = []

    def start(self, coroutine):
        """Returns a concurrent future."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def wait(self, coroutine):
        return self.start(coroutine).result(60)

    def do(self, function, *args, **options):
        async def on_the_loop():
            return function(*args, **options)

        return self.wait(on_the_loop())

    def connect(self, kubeconfig):
        self._clients.append(self.wait(Client(kubeconfig).__aenter__()))
        return self._clients[-1]

    def close(self):
        async def end_everything():
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for client in self._clients:
                await client.__aexit__()

        self.wait(end_everything())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@pytest.fixture
def loop(cluster):
    running = Loop()
    yield running
    running.close()


@pytest.fixture
def client(loop, cluster):
    return loop.connect(cluster.kubeconfig)


@pytest.fixture
def outbox(loop, client):
    return Outbox(loop, client)


@pytest.fixture
def kubeconfig(tmp_path):
    def write(server, user, **cluster):
        config = {
            "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        path = tmp_path / "config"
        path.write_text(yaml.safe_dump(config))
        return path

    return write


@pytest.fixture
def connect_as(loop, control_plane, kubeconfig):
    def connect(user, server=control_plane.url, authority=control_plane.certificate):
        return loop.connect(kubeconfig(server, user, **{"certificate-authority": str(authority)}))

    return connect
