"""The live page: who may reach it, and what a real browser shows."""

import http.client
import http.server
import json
import os
import re
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import tifffile
from command import BINARY, run
from playwright.sync_api import expect

NOT_ZERO = re.compile("[1-9]")
HOSTILE_NAME = "<img src=x onerror=alert(1)>"
# The first component outweighs the second, or it does not.
CLASSIFIER = {
    "classes": ["first", "second"],
    "features": "abundance",
    "regression": {
        "mean": [0, 0, 0],
        "scale": [1, 1, 1],
        "coefficients": [[1, 0, 0], [0, 1, 0]],
        "intercepts": [0, 0],
        "l2_penalty": 1,
    },
}
READ_CANVAS = "canvas => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]"


def ask(url, path="", method="GET", **headers):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=120)
    connection.request(method, path if path.startswith("/") else address.path + path, headers=headers)
    response = connection.getresponse()
    return response.status, response.headers, response.read()


def state(url):
    body = ask(url, f"pixels/{2**60}")[2]
    return json.loads(body[4 : 4 + struct.unpack("<I", body[:4])[0]])


def await_pixels(url, more):
    goal = state(url)["totals"]["pixels"] + more
    deadline = time.monotonic() + 180
    while state(url)["totals"]["pixels"] < goal:
        assert time.monotonic() < deadline, "the scan has stopped"
        time.sleep(0.05)


def colours(page, title, height, width):
    return np.reshape(page.get_by_role("img", name=title, exact=True).evaluate(READ_CANVAS), (height, width, 4))[
        ..., :3
    ]


def stop(page):
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#state")).to_have_text("Stopped")


def test_only_the_page_itself_is_answered(live):
    url, other = live("--simulate").url, live("--simulate", "--rate", 1).url
    port, token = urlsplit(url).port, urlsplit(url).path
    assert urlsplit(url).hostname == "127.0.0.1" and len(token) > 22 and token != urlsplit(other).path
    status, headers, _ = ask(url, Origin=f"http://127.0.0.1:{port}")
    assert status == 200 and "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in headers

    for method, path in [("GET", ""), ("GET", "model"), ("GET", "pixels/0"), ("POST", "stop")]:
        for prefix in ["/", "//", urlsplit(other).path, token[:-2] + "/"]:
            assert ask(url, prefix + path, method)[0] == 403
        for host in ["example.invalid", f"example.invalid:{port}", f"127.0.0.1.example.invalid:{port}"]:
            assert ask(url, path, method, Host=host)[0] == 403
        for origin in ["http://example.invalid", "null", "http://127.0.0.1", f"http://127.0.0.1:{port + 1}"]:
            assert ask(url, path, method, Origin=origin)[0] == 403
    for method, path in [("GET", "stop"), ("POST", "learn/device/5"), ("GET", "pixels/x"), ("GET", "../Cargo.toml")]:
        assert ask(url, path, method)[0] == 404
    await_pixels(url, 10_000)


def test_another_site_that_knows_the_address_can_neither_read_nor_stop(live, page):
    url = live("--simulate").url
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        attempt = "([url, options]) => fetch(url, options).then(response => response.text(), () => '')"
        assert page.evaluate(attempt, [url + "model", {}]) == ""
        page.evaluate(attempt, [url + "stop", {"method": "POST", "mode": "no-cors"}])
        site.shutdown()
    await_pixels(url, 10_000)


def test_a_client_that_stops_reading_holds_up_nothing(live):
    scan = live("--simulate", "--size", 256, 256)
    address = urlsplit(scan.url)
    await_pixels(scan.url, 30_000)
    with socket.create_connection((address.hostname, address.port)) as stalled:
        stalled.sendall(20 * f"GET {address.path}pixels/0 HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
        await_pixels(scan.url, 30_000)
        assert scan.interrupt()["lost_pixels"] == 0


def test_the_page_shows_the_maps_and_stops_and_starts_the_scan(live, page):
    scan = live("--simulate", "--size", 48, 64)
    page.goto(scan.url)
    expect(page.locator("#state")).to_have_text("Running")
    expect(page.locator("#rate")).to_have_text(NOT_ZERO)
    expect(page.locator("h2")).to_have_text(["Composite", "5.5 ns", "9 ns", "2 ns", "Residual", "Signatures"])
    expect(page.locator("#signatures path[stroke]")).to_have_count(3)
    await_pixels(scan.url, 2 * 48 * 64)
    # A page that freezes for many frames catches up with the present.
    page.evaluate("for (const end = Date.now() + 1000; Date.now() < end; );")
    stop(page)
    stopped = state(scan.url)["totals"]
    expect(page.locator("#pixels")).to_have_text(f"{stopped['pixels']:,}")
    shown = colours(page, "9 ns", 48, 64)[..., 0].ravel()

    page.get_by_role("button", name="Start").click()
    await_pixels(scan.url, 3000)
    assert scan.interrupt()["lost_pixels"] == 0
    expect(page.locator("#state")).to_have_text(re.compile("Ended|No link"))

    # On the screen, the lines of the stopped frame lie over those of the frame before.
    frames = tifffile.imread(scan.out / "abundance.ome.tif")[stopped["frames"] - 2 : stopped["frames"], 1]
    expected = np.where(np.isnan(frames[1]), frames[0], frames[1]).ravel()
    assert np.abs(shown - expected * shown.max() / expected.max()).max() < 2


def test_lost_saturated_and_classified_pixels_have_their_colours(live, page, tmp_path):
    run("live", "--simulate", "--fast", "--frames", 1, "--no-open", "--out", tmp_path / "first")
    model = json.loads((tmp_path / "first" / "model.json").read_text())
    model["components"][0]["name"] = HOSTILE_NAME
    model["corrections"]["clipping_level"] = 6500
    model["classifier"] = CLASSIFIER
    (tmp_path / "model.json").write_text(json.dumps(model))
    scan = live("--simulate", "--pattern", "--model", tmp_path / "model.json", "--rate", 50_000, "--size", 64, 64)
    page.goto(scan.url)
    await_pixels(scan.url, 10_000)
    stop(page)
    totals = state(scan.url)["totals"]
    assert totals["lost_pixels"] and totals["saturated_pixels"]
    expect(page.locator("#lost")).to_have_text(f"{totals['lost_pixels']:,}")
    expect(page.locator("h2").nth(1)).to_have_text(HOSTILE_NAME)
    assert page.locator("img").count() == 0
    shown = colours(page, "Class", 64, 64)
    scan.interrupt()

    status, classes = (tifffile.imread(scan.out / f"{name}.ome.tif")[-2:] for name in ["status", "class"])
    status, classes = (np.where(status[1] == 3, values[0], values[1]) for values in [status, classes])
    assert np.array_equal((shown == [255, 0, 0]).all(-1), status == 1)
    assert np.array_equal((shown == [139, 145, 154]).all(-1) | (shown == [80, 85, 93]).all(-1), status == 2)
    for index, colour in enumerate([(0, 114, 178), (230, 159, 0)]):
        assert (classes == index).any() and np.array_equal((shown == colour).all(-1), classes == index)


def test_the_page_has_the_device_learn_a_model_and_switch_to_it(live, page):
    scan = live("--simulate", "--samples", 768, "--bands", 3, "--pre-pulse", 14, "--size", 64, 64)
    page.goto(scan.url)
    expect(page.locator("#maps h2")).to_have_text(["intensity", "Residual"])
    page.get_by_role("button", name="On the device").click()
    page.get_by_role("button", name="Use learned model").click()
    expect(page.locator("#maps h2")).to_have_text(["Component 1", "Component 2", "Component 3", "Residual"])
    assert scan.interrupt()["lost_pixels"] == 0


def test_a_replay_can_be_paused_and_fits_the_window(live, page, tmp_path):
    run("live", "--simulate", "--fast", "--frames", 30, "--rate", 50, "--size", 8, 40, "--no-open", "--out", tmp_path)
    page.goto(live("--replay", tmp_path / "recording.fluomix").url)
    expect(page.locator("#pixels")).to_have_text(NOT_ZERO)
    stop(page)
    expect(page.locator("#rate")).to_have_text("0")
    expect(page.locator("#learn")).to_be_hidden()
    for width in [400, 1440]:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.skipif(sys.platform != "linux", reason="stands in for xdg-open")
def test_the_browser_is_opened_without_the_token_on_a_command_line(page, tmp_path):
    opener = tmp_path / "xdg-open"
    opener.write_text('#!/bin/sh\necho "$*" > "$0.part" && mv "$0.part" "$0.log"\n')
    opener.chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = [BINARY, "live", "--simulate", "--quiet", "--out", tmp_path / "out"]
    with subprocess.Popen(command, env=environment) as process:
        try:
            while not opener.with_suffix(".log").exists():
                assert process.poll() is None
                time.sleep(0.05)
            redirect = Path(opener.with_suffix(".log").read_text().strip())
            assert redirect.stat().st_mode & 0o777 == 0o600
            page.goto(redirect.as_uri(), wait_until="commit")
            expect(page.locator("#state")).to_have_text("Running")
        finally:
            process.terminate()
    assert process.returncode == 0 and not redirect.exists()
