"""Drives a headless Chromium through its DevTools pipe."""

import base64
import json
import os
import subprocess

from tests.conftest import program
from tests.spotcast.server.conftest import soon

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)
# Loaded is too early to look at a page: `autofocus` takes effect with the next frame, which may come later.
MARK_WHEN_DRAWN = "addEventListener('load', () => requestAnimationFrame(() => { window.isDrawn = true }))"


class Browser:
    def __init__(self, profile):
        flags = [*FLAGS.split(), f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        # Chromium reads commands from descriptor 3, and replies on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "-", program("chromium"), *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._session, self._unread = {}, b""
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)
        self.call("Page.enable")
        self.call("Page.addScriptToEvaluateOnNewDocument", source=MARK_WHEN_DRAWN)

    def _read(self):
        while b"\0" not in self._unread:
            piece = self.process.stdout.read1()
            assert piece, "Chromium has ended"
            self._unread += piece
        text, _, self._unread = self._unread.partition(b"\0")
        return json.loads(text)

    def _reply_to(self, method, **parameters):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": parameters, **self._session}).encode()
        )
        self.process.stdin.write(b"\0")
        self.process.stdin.flush()
        while "id" not in (reply := self._read()):
            pass
        return reply

    def call(self, method, **parameters):
        reply = self._reply_to(method, **parameters)
        assert "error" not in reply, reply
        return reply["result"]

    def value(self, script):
        result = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def of(self, selector, what):
        return self.value(f"document.querySelector({json.dumps(selector)}).{what}")

    def wait_for(self, selector):
        """Waits, through any refreshes, until a page that has such an element is loaded and drawn."""
        script = f"!!(window.isDrawn && document.querySelector({json.dumps(selector)}))"

        def is_there():
            # While one page replaces another, the reply can be an error.
            reply = self._reply_to("Runtime.evaluate", expression=script)
            return "error" not in reply and reply["result"]["result"].get("value")

        assert soon(is_there, 120), f"no page with {selector} was drawn"

    def open(self, url):
        self.value("window.isDrawn = false")
        self.call("Page.navigate", url=url)
        self.wait_for("body")

    def follow(self, selector):
        self.value("window.isDrawn = false")
        self.of(selector, "click()")
        self.wait_for("body")

    def submit(self, **fields):
        for name, text in fields.items():
            self.of(f"[name={name}]", f"value = {json.dumps(text)}")
        self.follow("button")

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def printed_pages(self):
        return base64.b64decode(self.call("Page.printToPDF")["data"]).count(b"/Type /Page\n")

    def close(self):
        self.process.terminate()
        self.process.communicate(timeout=30)
