"""Every request and reply is held to Google's own description of the API."""

import json
import re
from functools import cache
from importlib import resources

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from storage.domain.times import DAY, iso
from tests.fake_clouds.server import FakeCloud
from tests.prices import now

_TYPES = {"string": str, "integer": int, "number": int | float, "boolean": bool, "array": list, "object": dict}


@cache
def discovery():
    return json.loads(
        resources.files("googleapiclient").joinpath("discovery_cache/documents/compute.v1.json").read_text()
    )


def check(value, schema):
    schema = discovery()["schemas"][schema["$ref"]] if "$ref" in schema else schema
    assert isinstance(value, _TYPES[schema["type"]]), (value, schema["type"])
    assert value in schema.get("enum", [value])
    for inner in value if schema["type"] == "array" else ():
        check(inner, schema["items"])
    for key, inner in value.items() if schema["type"] == "object" else ():
        check(inner, schema.get("additionalProperties") or schema["properties"][key])


@cache
def _key():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()


class FakeGcp(FakeCloud):
    def __init__(self, folder):
        super().__init__()
        self.history = {}  # (region, type): [(since, price)]; a price of None begins a gap
        self.preemption_rates = [0.9, 0.1, 0.3]  # from today back
        self._today = now() - DAY // 2  # when it began, so that no day ends during a test
        self.accelerator = "nvidia-tesla-a100"
        account = {"type": "service_account", "project_id": "ours", "client_email": "dummy@ours.invalid"}
        (folder / "key.json").write_text(
            json.dumps(account | {"private_key": _key(), "token_uri": f"{self.url}/token"})
        )
        self.environment = {
            "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "key.json"),
            "SPOTCAST_GCP_COMPUTE_URL": f"{self.url}/compute/v1",
        }

    def sell(self, name, prices):
        for region, step in prices.items():
            self.history.setdefault((region, name), []).append(step)

    def region_of(self, request):
        return (re.findall("/regions/([^/]+)", request["path"]) or [None])[0]

    def throttle(self):
        return 403, {"error": {"code": 403, "errors": [{"reason": "rateLimitExceeded"}]}}, {}

    def answer(self, request):
        if request["path"] == "/token":
            return 200, {"access_token": "dummy-token", "expires_in": 3600}, {}
        if request["headers"]["Authorization"] != "Bearer dummy-token":
            return 401, {}, {}
        resource, name = ("advice", "capacityHistory") if request["body"] else ("machineTypes", "aggregatedList")
        method = discovery()["resources"][resource]["methods"][name]
        path = method["path"].format(project="ours", region=self.region_of(request))
        assert (request["method"], request["path"]) == (method["httpMethod"], f"/{discovery()['servicePath']}{path}")
        assert request["query"].keys() <= method["parameters"].keys()
        if request["body"]:
            check(json.loads(request["body"]), method["request"])
        reply = getattr(self, name)(request)
        if reply is None:
            return 400, {"error": {"code": 400, "message": "The machine type is not supported."}}, {}
        check(reply, method["response"])
        return 200, reply, {}

    def aggregatedList(self, request):
        """A zone to a page."""
        regions, page = sorted({region for region, _ in self.history}), int(request["query"].get("pageToken", 0))
        devices = [{"guestAcceleratorType": self.accelerator, "guestAcceleratorCount": 8}]
        machines = [
            {"name": name, "guestCpus": 96, "memoryMb": 696_320, "accelerators": devices}
            for region, name in self.history
            if region == regions[page]
        ]
        zones = {
            f"zones/{regions[page]}-a": {"machineTypes": [*machines, {"name": "n2-standard-4", "guestCpus": 4}]},
            f"zones/{regions[page]}-z": {"warning": {"code": "NO_RESULTS_ON_PAGE"}},
        }
        return {"items": zones} | ({"nextPageToken": str(page + 1)} if page + 1 < len(regions) else {})

    def capacityHistory(self, request):
        steps = self.history.get(
            (self.region_of(request), json.loads(request["body"])["instanceProperties"]["machineType"])
        )
        if not steps:
            return None
        ends, today = [*(since for since, _ in steps[1:]), now() + DAY], self._today
        prices = [
            {"interval": {"startTime": iso(since), "endTime": iso(end)}, "listPrice": _money(price)}
            for (since, price), end in zip(steps, ends, strict=True)
            if price
        ]
        days = [
            {
                "interval": {"startTime": iso(today - n * DAY), "endTime": iso(today - (n - 1) * DAY)},
                "preemptionRate": rate,
            }
            for n, rate in enumerate(self.preemption_rates)
        ]
        return {"priceHistory": prices, "preemptionHistory": days}


def _money(price):
    parts = {"units": str(int(price)), "nanos": round(price % 1 * 1e9)}
    return {"currencyCode": "USD"} | {name: part for name, part in parts.items() if int(part)}
