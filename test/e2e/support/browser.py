"""Headless Chromium, driven through the DevTools protocol on a pipe; and Firefox, through Marionette."""

import base64
import itertools
import json
import os
import select
import shutil
import socket
import subprocess

from support.ports import endpoint, free_address
from support.waiting import PATIENCE, wait_for

_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
          "--disable-component-update", "--disable-sync", "--no-proxy-server", "--remote-debugging-pipe",
          "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Tab:
    """What needs only evaluate()."""

    def visit(self, gateway, view=""):
        self.open(f"http://{gateway.http_address}/ui{view}")

    def texts(self, selector):
        """The text of each visible match, with its white space made single spaces."""
        found = self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                              ".filter((each) => each.checkVisibility()).map((each) => each.innerText)")
        return [" ".join(text.split()) for text in found]

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def rows(self, section):
        return self.texts(f"#{section} tbody tr")

    def column(self, section, title):
        return self.texts(f"#{section} td[data-title='{title}']")

    def in_view(self, selector):
        """Whether there are matches, and each lies wholly inside the window."""
        return self.evaluate(f"""(() => {{
            const boxes = [...document.querySelectorAll({json.dumps(selector)})].map((e) => e.getBoundingClientRect());
            return boxes.length > 0 && boxes.every((box) => box.width > 0 && box.left >= 0 && box.top >= 0 &&
                                                            box.right <= innerWidth && box.bottom <= innerHeight);
        }})()""")


class Browser(Tab):
    """One tab. `events` holds what it has reported since the last open()."""

    def __init__(self, folder):
        chromium = shutil.which("chromium")
        assert chromium, "the page's tests need chromium on PATH"
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        # Chromium reads commands from descriptor 3 and answers on 4.
        self._child = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", chromium, *_FLAGS, *as_root,
             f"--user-data-dir={folder}", "about:blank"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._ids, self._input, self._session, self.events = itertools.count(1), b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Log", "Network", "Runtime"):
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._input:
            assert select.select([self._child.stdout], [], [], 4 * PATIENCE)[0], "Chromium does not answer"
            data = self._child.stdout.read(1 << 16)
            assert data, "Chromium has exited"
            self._input += data
        message, self._input = self._input.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params} | self._session
        self._child.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != request["id"]:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def open(self, url):
        self.call("Page.navigate", url="about:blank")
        self.events.clear()
        self.resize(1400, 900)
        self.call("Page.navigate", url=url)

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def type(self, selector, text):
        """Replaces what the field holds."""
        self.evaluate(f"{{ const field = document.querySelector({json.dumps(selector)});"
                      "field.focus(); field.select(); }")
        self.call("Input.insertText", text=text)

    def reported(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def press_enter(self):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key="Enter", text="\r", windowsVirtualKeyCode=13)

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def screenshot(self):
        """A PNG."""
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def close(self):
        """Chromium exits when its pipe closes."""
        self._child.stdin.close()
        try:
            self._child.wait(PATIENCE)
        finally:
            self._child.kill()
            self._child.stdout.close()


class Firefox(Tab):
    """It looks up no name, and all but loopback goes to a proxy that does not exist."""

    def __init__(self, folder, spawn, cleanup):
        address = endpoint(free_address())
        host, port = endpoint(free_address())
        settings = {"marionette.port": address[1], "network.dns.disabled": True, "network.proxy.type": 1,
                    "network.proxy.socks": host, "network.proxy.socks_port": port,
                    "network.proxy.failover_direct": False, "network.proxy.allow_bypass": False,
                    "toolkit.telemetry.enabled": False, "datareporting.policy.dataSubmissionEnabled": False,
                    "app.update.enabled": False, "network.captive-portal-service.enabled": False,
                    "network.connectivity-service.enabled": False}
        (folder / "user.js").write_text("".join(f'user_pref("{name}", {json.dumps(value)});\n'
                                                for name, value in settings.items()))
        spawn("firefox-esr", "--headless", "--marionette", "--profile", folder, env={"HOME": str(folder)})

        def connect():
            try:
                return socket.create_connection(address, 4 * PATIENCE)
            except ConnectionRefusedError:
                return None

        self._stream = cleanup.enter_context(wait_for(connect, timeout=4 * PATIENCE)).makefile("rwb")
        self._receive()
        self._call("WebDriver:NewSession")

    def _receive(self):
        length = b"".join(itertools.takewhile(bytes.isdigit, iter(lambda: self._stream.read(1), b"")))
        return json.loads(self._stream.read(int(length)))

    def _call(self, command, **parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result

    def open(self, url):
        self._call("WebDriver:Navigate", url=url)

    def evaluate(self, expression):
        return self._call("WebDriver:ExecuteScript", script=f"return {expression}")["value"]
