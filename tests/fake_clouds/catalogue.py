"""SkyPilot's catalogue as GitHub serves it: the newest file, the list of commits, and the file at each."""

import gzip
import hashlib
from datetime import UTC, datetime
from email.utils import formatdate

from tests.fake_clouds.server import FakeCloud

PATH = "catalogs/v8/aws/vms.csv"


class FakeCatalogue(FakeCloud):
    """A fault's region is the kind of request: newest, list, version or mirror."""

    def __init__(self):
        super().__init__()
        self.versions = {}  # by commit: its time and content
        self.modified_at = None  # GitHub sends no Last-Modified, and a mirror may
        self.newest = None  # served in place of the last version
        self.newest_headers = {}
        self.raw_files_left = float("inf")  # of GitHub's hourly limit
        self.mirror_url = f"{self.url}/bucket/{PATH}"
        self.mirror_lag = 0  # in versions
        self.environment = {
            "SPOTCAST_PUBLIC_URL": f"{self.url}/org/catalog/master/{PATH}",
            "SPOTCAST_PUBLIC_HISTORY_URL": f"{self.url}/repos/org/catalog/commits",
            "SPOTCAST_ADVISOR_URL": "off",
        }

    def publish(self, time, content):
        content = content.encode() if isinstance(content, str) else content
        self.versions[hashlib.sha1(str(time).encode()).hexdigest()] = time, content

    def asked(self):
        """The kinds of request since the last call."""
        kinds = [self.region_of(request) for request in self.requests]
        self.requests.clear()
        return kinds

    def region_of(self, request):
        if request["path"].endswith("/commits"):
            return "list"
        if request["path"].startswith("/bucket/"):
            return "mirror"
        return "newest" if "/master/" in request["path"] else "version"

    def throttle(self):
        return 429, {"message": "rate limit exceeded"}, {}

    def answer(self, request):
        newest_first = sorted(self.versions.items(), key=lambda item: -item[1][0])
        kind = self.region_of(request)
        if kind == "list":
            commits = [
                {"sha": sha, "commit": {"committer": {"date": f"{datetime.fromtimestamp(time, UTC):%FT%TZ}"}}}
                for sha, (time, _) in newest_first
                if request["query"]["path"] == PATH
            ]
            return 200, commits[: int(request["query"].get("per_page", 30))], {}
        if kind == "mirror":
            time, content = newest_first[self.mirror_lag][1]
            return 200, content, {"Last-Modified": formatdate(time + 30, usegmt=True), "ETag": '"mirror"'}
        self.raw_files_left -= 1
        if self.raw_files_left < 0:
            return self.throttle()
        if kind == "version":
            content = self.versions[request["path"].split("/")[3]][1]
            return 200, gzip.compress(content, 1), {"Content-Encoding": "gzip"}
        content = newest_first[0][1][1] if self.newest is None else self.newest
        headers = {"ETag": f'"{hashlib.sha1(content).hexdigest()}"', **self.newest_headers}
        if self.modified_at:
            headers["Last-Modified"] = formatdate(self.modified_at, usegmt=True)
        request["unchanged"] = request["headers"].get("If-None-Match") == headers["ETag"]
        return (304, b"", headers) if request["unchanged"] else (200, content, headers)
