"""A running `fluomix live`, and a browser to look at it."""

import re
import shutil
import signal
import subprocess

import pytest
from command import BINARY, summary


class Live:
    """The command in the background, with its page's address."""

    def __init__(self, out, *arguments):
        self.out = out
        command = [BINARY, "live", "--no-open", "--out", out, *map(str, arguments)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        addresses = (re.search(r"http://\S+", line) for line in self.process.stderr)
        self.url = next(filter(None, addresses))[0]

    def interrupt(self):
        """Presses Ctrl-C, and gives the summary."""
        self.process.send_signal(signal.SIGINT)
        messages = self.process.communicate(timeout=300)[1]
        assert self.process.returncode == 0, messages
        return summary(self.out)


@pytest.fixture
def live(tmp_path):
    """Starts the command, and ends it after the test."""
    started = []

    def start(*arguments):
        started.append(Live(tmp_path / f"live{len(started)}", *arguments))
        return started[-1]

    yield start
    for run in started:
        run.process.kill()
        run.process.wait()
        run.process.stderr.close()


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=180_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), timeout=180_000)


@pytest.fixture
def page(chromium):
    """A tab in which any uncaught error fails the test."""
    page, errors = chromium.new_page(viewport={"width": 1440, "height": 860}), []
    page.set_default_timeout(180_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors
