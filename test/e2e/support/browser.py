"""Headless Chromium, driven through the DevTools protocol on a pipe."""

import base64
import itertools
import json
import os
import select
import shutil
import subprocess

from support.waiting import PATIENCE

_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
          "--disable-component-update", "--disable-sync", "--no-proxy-server", "--remote-debugging-pipe",
          "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Browser:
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
        self.call("Page.navigate", url=url)

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def texts(self, selector):
        """The text of each visible match, with its white space made single spaces."""
        found = self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                              ".filter((each) => each.checkVisibility()).map((each) => each.innerText)")
        return [" ".join(text.split()) for text in found]

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def type(self, selector, text):
        """Replaces what the field holds."""
        self.evaluate(f"{{ const field = document.querySelector({json.dumps(selector)});"
                      "field.focus(); field.select(); }")
        self.call("Input.insertText", text=text)

    def reported(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def screenshot(self, width, height):
        """A PNG."""
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def close(self):
        """Chromium exits when its pipe closes."""
        self._child.stdin.close()
        try:
            self._child.wait(PATIENCE)
        finally:
            self._child.kill()
            self._child.stdout.close()
