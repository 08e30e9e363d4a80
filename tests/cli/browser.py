# SPDX-License-Identifier: MIT
"""Headless Chromium, driven through its DevTools protocol over a pair of pipes.

It opens only files. Every request for anything else is refused and noted in `Tab.problems`, as is
every exception and console message.
"""

import base64
import fcntl
import io
import itertools
import json
import os
import select
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from PIL import Image  # type: ignore[import]

TIMEOUT_S = 120
SHIFT = 8
FLAGS = ["--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic",
         "--no-first-run", "--disable-background-networking", "--disable-component-update",
         "--disable-sync", "--disable-dev-shm-usage", "--disable-breakpad", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--force-color-profile=srgb"]


class Browser:
    def __init__(self, profile: Path) -> None:
        program = shutil.which(os.environ.get("KUTAP_CHROMIUM", "chromium"))
        if not program:
            raise RuntimeError("chromium is not on PATH; install it, or set KUTAP_CHROMIUM")
        (commands, self.commands), (self.replies, replies) = os.pipe(), os.pipe()

        def give_pipes() -> None:
            """As descriptors 3 and 4, by way of numbers that cannot be either."""
            spares = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 5) for fd in (commands, replies)]
            for number, spare in enumerate(spares, 3):
                os.dup2(spare, number)

        # Chromium does not start as root with its sandbox.
        as_root = ["--no-sandbox"] * (os.geteuid() == 0)
        self.process = subprocess.Popen(
            [program, *FLAGS, *as_root, f"--user-data-dir={profile}", "about:blank"],
            preexec_fn=give_pipes, close_fds=False, stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL)
        os.close(commands)
        os.close(replies)
        self.serials = itertools.count(1)
        self.unread = b""
        self.tabs: dict[str, Tab] = {}

    def send(self, method: str, session: str = "", **params: Any) -> int:
        serial = next(self.serials)
        message = {"id": serial, "method": method, "params": params, "sessionId": session}
        os.write(self.commands, json.dumps(message).encode() + b"\0")
        return serial

    def receive(self) -> Any:
        while b"\0" not in self.unread:
            if not select.select([self.replies], [], [], TIMEOUT_S)[0]:
                raise TimeoutError("Chromium does not answer")
            chunk = os.read(self.replies, 1 << 20)
            if not chunk:
                raise RuntimeError("Chromium has ended")
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method: str, session: str = "", **params: Any) -> Any:
        serial = self.send(method, session, **params)
        while (message := self.receive()).get("id") != serial:
            if "method" in message and message.get("sessionId") in self.tabs:
                self.tabs[message["sessionId"]].notice(message["method"], message["params"])
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def close(self) -> None:
        self.send("Browser.close")
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
        os.close(self.commands)
        os.close(self.replies)


class Tab:
    def __init__(self, browser: Browser, width: int = 1600, height: int = 900,
                 density: float = 1) -> None:
        self.browser = browser
        self.target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = browser.call("Target.attachToTarget", targetId=self.target,
                                    flatten=True)["sessionId"]
        self.problems: list[str] = []
        self.files: set[str] = set()
        browser.tabs[self.session] = self
        for domain in ("Runtime", "Log", "Page"):
            self.call(f"{domain}.enable")
        self.call("Fetch.enable", patterns=[{"urlPattern": "*"}])
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(width, height, density)

    def resize(self, width: int, height: int, density: float = 1) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=density, mobile=False)

    def call(self, method: str, **params: Any) -> Any:
        return self.browser.call(method, self.session, **params)

    def notice(self, method: str, params: Any) -> None:
        if method == "Fetch.requestPaused":
            url, request = params["request"]["url"], params["requestId"]
            if url in self.files:
                self.browser.send("Fetch.continueRequest", self.session, requestId=request)
                return
            self.problems.append(f"request for {url}")
            self.browser.send("Fetch.failRequest", self.session, requestId=request,
                              errorReason="BlockedByClient")
        elif method in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"):
            self.problems.append(json.dumps(params))

    def evaluate(self, script: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=script, awaitPromise=True,
                          returnByValue=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{script}: {reply['exceptionDetails']}")
        return reply["result"].get("value")

    def wait_for(self, condition: str) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not self.evaluate(f"Boolean({condition})"):
            if self.problems or time.monotonic() > deadline:
                raise RuntimeError(f"never saw {condition}: {self.problems}")
            time.sleep(0.02)

    def open(self, path: Path, fragment: str = "") -> None:
        """Loads it afresh, and waits until a viewer has drawn its first frame."""
        self.files.add(path.as_uri())
        if self.evaluate("location.protocol") == "file:":
            self.call("Page.navigate", url="about:blank")
        self.call("Page.navigate", url=path.as_uri() + fragment)
        self.wait_for("location.protocol == 'file:' && document.readyState == 'complete'"
                      " && !document.getElementById('loading')")
        self.settle()
        # The size observer's first call asks for another frame, which would hide a tooltip.
        self.settle()

    def settle(self) -> None:
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def mouse(self, kind: str, x: float, y: float, **params: Any) -> None:
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **params)
        self.settle()

    def point(self, x: float, y: float) -> None:
        self.mouse("mouseMoved", x, y)

    def wheel(self, x: float, y: float, down: int) -> None:
        self.mouse("mouseWheel", x, y, deltaX=0, deltaY=down)

    def drag(self, start: tuple[float, float], end: tuple[float, float], **params: Any) -> None:
        """With `end` at `start`, it is a click."""
        params = {"button": "left", "clickCount": 1, **params}
        self.mouse("mousePressed", *start, buttons=1, **params)
        if end != start:
            self.mouse("mouseMoved", *end, buttons=1, **params)
        self.mouse("mouseReleased", *end, **params)

    def press(self, *keys: str) -> None:
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key,
                      text=key if len(key) == 1 else "\r" * (key == "Enter"))
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)
        self.settle()

    def insert(self, text: str) -> None:
        self.call("Input.insertText", text=text)

    def screenshot(self) -> Any:
        data = base64.b64decode(self.call("Page.captureScreenshot", optimizeForSpeed=True)["data"])
        return Image.open(io.BytesIO(data)).convert("RGB")

    def close(self) -> None:
        self.browser.call("Target.closeTarget", targetId=self.target)
        del self.browser.tabs[self.session]
