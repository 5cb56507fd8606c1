"""Writes constraints.txt, the version of each library in the image, from the newest that pyproject.toml allows.

Run it on Linux with the image's Python, 3.11, as `python deploy/pin.py`. It installs nothing.
"""

import json
import subprocess
import sys
from pathlib import Path

_DEPLOY = Path(__file__).resolve().parent
_HEADER = "# The version of each library in the image, with any of its extras. Written by deploy/pin.py.\n"


def main() -> None:
    """Has pip resolve the dependencies, and keeps only names and versions from its report."""
    options = ["--dry-run", "--ignore-installed", "--quiet", "--only-binary=:all:", "--report=-"]
    command = [sys.executable, "-m", "pip", "install", *options, f"{_DEPLOY.parent}[gcp,mcp,plot]"]
    report = json.loads(subprocess.check_output(command))
    libraries = [item["metadata"] for item in report["install"] if not item["requested"]]
    pins = sorted(f"{library['name'].lower()}=={library['version']}\n" for library in libraries)
    (_DEPLOY / "constraints.txt").write_text(_HEADER + "".join(pins))


if __name__ == "__main__":
    main()
