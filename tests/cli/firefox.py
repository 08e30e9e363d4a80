# SPDX-License-Identifier: MIT
"""Headless Firefox, driven through its Marionette protocol, with the main methods of browser.Tab.

It resolves no names and uses no proxy, so it reaches only files.
"""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

from browser import SHIFT, TIMEOUT_S

PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0,
               "network.trr.mode": 5, "network.captive-portal-service.enabled": False,
               "network.connectivity-service.enabled": False}
KEYS = {"Enter": "\ue007", "Escape": "\ue00c", "Shift": "\ue008"}


class Firefox:
    def __init__(self, profile: Path, width: int, height: int) -> None:
        program = shutil.which(os.environ.get("KUTAP_FIREFOX", "firefox-esr"))
        if not program:
            raise RuntimeError("firefox-esr is not on PATH; install it, or set KUTAP_FIREFOX")
        (profile / "user.js").write_text("".join(
            f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items()))
        self.process = subprocess.Popen(
            [program, "--headless", "--marionette", "--no-remote", "--profile", profile],
            env={**os.environ, "HOME": str(profile)}, stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL)
        try:
            self.connect(profile / "MarionetteActivePort")
            self.call("WebDriver:NewSession")
            margins = self.evaluate("[outerWidth - innerWidth, outerHeight - innerHeight]")
            self.call("WebDriver:SetWindowRect", width=width + margins[0],
                      height=height + margins[1])
        except BaseException:
            self.process.kill()
            raise

    def connect(self, port_file: Path) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not (port_file.exists() and port_file.read_text().strip()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("Firefox did not start")
            time.sleep(0.1)
        with socket.create_connection(("127.0.0.1", int(port_file.read_text())),
                                      TIMEOUT_S) as connection:
            self.stream = connection.makefile("rwb")
        self.receive()

    def receive(self) -> Any:
        length = b""
        while (byte := self.stream.read(1)) != b":":
            if not byte:
                raise RuntimeError("Firefox has ended")
            length += byte
        return json.loads(self.stream.read(int(length)))

    def call(self, command: str, **params: Any) -> Any:
        message = json.dumps([0, 1, command, params]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        if error:
            raise RuntimeError(f"{command}: {error}")
        return result

    def evaluate(self, expression: str) -> Any:
        script = f"return ({expression})"
        return self.call("WebDriver:ExecuteScript", script=script, args=[])["value"]

    def open(self, path: Path, fragment: str = "") -> None:
        self.call("WebDriver:Navigate", url="about:blank")
        self.call("WebDriver:Navigate", url=path.as_uri() + fragment)
        self.evaluate("addEventListener('error', e => document.body.dataset.error = e.message)")
        self.wait_for("!document.getElementById('loading')")
        self.settle()

    @property
    def problems(self) -> list[str]:
        return [text for text in [self.evaluate("document.body.dataset.error")] if text]

    def wait_for(self, condition: str) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not self.evaluate(f"Boolean({condition})"):
            if time.monotonic() > deadline:
                raise RuntimeError(f"never saw {condition}")
            time.sleep(0.05)

    def settle(self) -> None:
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def perform(self, device: str, *actions: Any) -> None:
        self.call("WebDriver:PerformActions",
                  actions=[{"type": device, "id": device, "actions": actions}])
        self.settle()

    def point(self, x: float, y: float) -> None:
        self.perform("pointer", {"type": "pointerMove", "x": round(x), "y": round(y)})

    def wheel(self, x: float, y: float, down: int) -> None:
        self.perform("wheel", {"type": "scroll", "x": round(x), "y": round(y), "deltaX": 0,
                               "deltaY": down})

    def drag(self, start: tuple[float, float], end: tuple[float, float],
             modifiers: int = 0) -> None:
        held = [KEYS["Shift"]] * (modifiers == SHIFT)
        self.perform("key", *({"type": "keyDown", "value": key} for key in held))
        self.point(*start)
        self.perform("pointer", {"type": "pointerDown", "button": 0})
        self.point(*end)
        self.perform("pointer", {"type": "pointerUp", "button": 0})
        self.perform("key", *({"type": "keyUp", "value": key} for key in held))

    def press(self, *keys: str) -> None:
        self.perform("key", *({"type": kind, "value": KEYS.get(key, key)}
                              for key in keys for kind in ("keyDown", "keyUp")))

    def insert(self, text: str) -> None:
        self.press(*text)

    def close(self) -> None:
        self.stream.close()
        self.process.terminate()
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
