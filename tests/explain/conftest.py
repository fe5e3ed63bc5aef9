import shutil
from functools import partial
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from explain.commands import run_command
from explain.scene import staged


@pytest.fixture(scope="module")
def live(control_plane, postgres, tmp_path_factory):
    """The scene, with its scheduler running. A module that uses it has the cluster to itself."""
    with staged(control_plane, postgres, tmp_path_factory.mktemp("live")) as scene:
        yield scene


@pytest.fixture(scope="session")
def recorded(control_plane, postgres, tmp_path_factory):
    """The scene, of which only the database is left."""
    with staged(control_plane, postgres, tmp_path_factory.mktemp("recorded")) as scene:
        pass
    return scene


@pytest.fixture
def ask(recorded):
    """A function that runs a command on the recorded database, in this process, and returns all that it prints."""
    return partial(run_command, url=recorded.database_url)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed: .ci/run installs it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A tab that fails its test if a script fails, a dialog opens, or anything is asked of another host."""
    tab, faults = browser.new_page(ignore_https_errors=True), []
    tab.on("pageerror", faults.append)
    tab.on("dialog", faults.append)
    tab.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    tab.on("request", lambda request: urlsplit(request.url).hostname != "127.0.0.1" and faults.append(request.url))
    expect.set_options(timeout=30_000)
    yield tab
    tab.close()
    assert faults == []
