"""Drives a headless Chromium through its DevTools pipe."""

import base64
import json
import os
import subprocess

from tests.conftest import program

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)


class Browser:
    def __init__(self, profile):
        flags = [*FLAGS.split(), f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        # Chromium reads commands from descriptor 3, and replies on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "-", program("chromium"), *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._session, self._unread, self._has_loaded = {}, b"", False
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)
        self.call("Page.enable")

    def _read(self):
        while b"\0" not in self._unread:
            piece = self.process.stdout.read1()
            assert piece, "Chromium has ended"
            self._unread += piece
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        self._has_loaded |= message.get("method") == "Page.loadEventFired"
        return message

    def call(self, method, **parameters):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": parameters, **self._session}).encode()
        )
        self.process.stdin.write(b"\0")
        self.process.stdin.flush()
        while "id" not in (reply := self._read()):
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def value(self, script):
        result = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def of(self, selector, what):
        return self.value(f"document.querySelector({json.dumps(selector)}).{what}")

    def wait_for_next_page(self):
        while not self._has_loaded:
            self._read()

    def open(self, url):
        self._has_loaded = False
        self.call("Page.navigate", url=url)
        self.wait_for_next_page()

    def follow(self, selector):
        self._has_loaded = False
        self.of(selector, "click()")
        self.wait_for_next_page()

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
