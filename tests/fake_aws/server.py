"""The fake's HTTP side: paging, faults, and a log of the calls made."""

import itertools
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.fake_aws import blocks, replies, sagemaker
from tests.fake_aws.capacity_manager import CapacityManager
from tests.fake_aws.identity import Identity, partition_of
from tests.fake_aws.replies import Refusal
from tests.fake_aws.usage import Account

HISTORY, SCORES, ADVISOR = "DescribeSpotPriceHistory", "GetSpotPlacementScores", "SpotAdvisor"
_STATUS = {"RequestLimitExceeded": 503, "UnauthorizedOperation": 403, "AuthFailure": 401, "InternalError": 500}
BLOCKS = "DescribeCapacityBlockOfferings"
PLANS = "SearchTrainingPlanOfferings"
SCP = "with an explicit deny in a service control policy"
_PRICING_REGIONS = ("us-east-1", "eu-central-1", "ap-south-1", "eusc-de-east-1", "cn-northwest-1")
# The calls that come before there are keys to sign with, by their paths.
_UNSIGNED = {
    "/federation/credentials": ("sso", "GetRoleCredentials"),
    "/token": ("sso-oidc", "CreateToken"),
    "/v1/token": ("signin", "CreateOAuth2Token"),
}
_UNKNOWN_KEYS = {"ec2": "AuthFailure", "sts": "InvalidClientTokenId"}


@dataclass
class Fault:
    kind: str  # an error code, a reason for a denial such as SCP, or hang, trickle, garbage or same-token
    region: str | None = None
    action: str | None = None
    after: int = 0  # calls that work first
    times: float = float("inf")


@dataclass
class Call:
    service: str
    region: str
    action: str
    parameters: dict
    key: str = ""  # the id of the key that signed it

    def listed(self, name):
        return [value for key, value in self.parameters.items() if re.fullmatch(rf"{name}\.\d+", key)]

    def time(self, name, default):
        return datetime.fromisoformat(self.parameters[name]).timestamp() if name in self.parameters else default


class FakeAws:
    def __init__(self, market, port=0):
        self.market = market
        self.account = Account()
        self.capacity_manager = CapacityManager()
        self.identity = Identity()
        self.identity.partition = partition_of(next(iter(market.regions), ""))
        self.allowed_regions = None  # or else a service control policy denies the others
        self.refusal_text = "The fake was told to refuse arn:aws:iam::123456789012:user/someone."
        self.page_size = 1000
        self.sends_zone_ids = True
        self.rejects_unknown_types = False
        self.disabled_regions = ["af-south-1"] if "af-south-1" not in market.regions else []
        self.most_configurations = 50
        self.configurations = set()  # for which scores were given
        self.advisor_date = "Fri, 20 Mar 2026 10:00:00 GMT"
        self.block_stocks = []
        self.faults = []
        self.calls = []
        self.stuck = threading.Event()  # set once a call hangs
        self._closing = threading.Event()
        self._pages = {}
        self._numbers = itertools.count()
        self._guard = threading.Lock()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.fake = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.server_port}",
            "SPOTCAST_ADVISOR_URL": f"http://127.0.0.1:{self._server.server_port}/spot-advisor-data.json",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def fail(self, kind, region=None, action=None, **counts):
        self.faults.append(Fault(kind, region, action, **counts))

    def forget(self):
        self.calls.clear()
        self._pages.clear()

    def listings(self):
        """The first call of each listing of spot prices."""
        return [call for call in self.calls if call.action == HISTORY and "NextToken" not in call.parameters]

    def fault_for(self, call):
        with self._guard:
            self.calls.append(call)
            if call.region in self.disabled_regions:
                return "AuthFailure"
            if call.region and partition_of(call.region) != self.identity.partition:
                return _UNKNOWN_KEYS.get(call.service, "UnrecognizedClientException")
            # No policy can deny GetCallerIdentity.
            is_closed = call.region and self.allowed_regions is not None and call.region not in self.allowed_regions
            if is_closed and call.action != "GetCallerIdentity":
                return SCP
            for fault in self.faults:
                if fault.region in (None, call.region) and fault.action in (None, call.action):
                    fault.after -= 1
                    if fault.after < 0 < fault.times:
                        fault.times -= 1
                        return fault.kind
        return None

    def _page(self, call, make_items, size):
        """Some pages in mid-listing are short or empty. The last token is empty or absent, by turns."""
        others = {key: value for key, value in call.parameters.items() if key != "NextToken"}
        token = call.parameters.get("NextToken")
        if not token:
            items, turn = make_items(), 0
        elif token in self._pages and self._pages[token][0] == others:
            _, items, turn = self._pages[token]
        else:
            raise Refusal("InvalidPaginationToken", "The token is not valid for these parameters.")
        size = (size, 0, size // 2 + 1, size, size)[turn % 5]
        number = next(self._numbers)
        if len(items) <= size:
            return items, "" if number % 2 else None
        self._pages[f"token-{number}"] = others, items[size:], turn + 1
        return items[:size], f"token-{number}"

    def DescribeRegions(self, call):
        status = dict.fromkeys(self.market.regions, "opt-in-not-required")
        if call.parameters.get("AllRegions") == "true":
            status |= dict.fromkeys(self.disabled_regions, "not-opted-in")
        return {"regionInfo": [{"regionName": name, "optInStatus": state} for name, state in status.items()]}

    def DescribeAvailabilityZones(self, call):
        return {"availabilityZoneInfo": [replies.zone(call.region, *zone) for zone in self.market.zones(call.region)]}

    def DescribeInstanceTypes(self, call):
        names, token = self._page(call, lambda: self.market.types(call.region), 100)
        return {"instanceTypeSet": list(map(replies.instance_type, names)), "nextToken": token}

    def DescribeSpotPriceHistory(self, call):
        now, types = time.time(), call.listed("InstanceType")
        start, end = call.time("StartTime", 0), call.time("EndTime", now)
        if end > now:
            raise Refusal("InvalidParameterValue", "EndTime is in the future.")
        if self.rejects_unknown_types and (unknown := set(types) - set(self.market.types(call.region))):
            raise Refusal("InvalidParameterValue", f"Invalid value '{min(unknown)}' for InstanceType.")
        size = min(self.page_size, int(call.parameters.get("MaxResults", 1000)))
        products = call.listed("ProductDescription")

        def listing():
            rows = self.market.listing(call.region, types, products, start, end)
            return replies.spot_prices(rows, self.sends_zone_ids)

        items, token = self._page(call, listing, size)
        return {"spotPriceHistorySet": replies.Markup("".join(items)), "nextToken": token}

    def GetSpotPlacementScores(self, call):
        if call.parameters.get("DryRun") == "true":
            raise Refusal("DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
        (name,), regions = call.listed("InstanceType"), call.listed("RegionName")
        if name not in self.market.types(call.region) or len(regions) > 10:
            raise Refusal("InvalidParameterValue", "The type is unknown here, or there are too many regions.")
        configuration = name, call.parameters["TargetCapacity"], *regions
        if len(self.configurations | {configuration}) > self.most_configurations:
            raise Refusal("MaxConfigLimitExceeded", "You have exceeded your maximum allowed configurations.")
        self.configurations.add(configuration)
        scores = [
            {"region": region, "availabilityZoneId": zone_id, "score": score}
            for (region, zone_id, scored), score in self.market.scores.items()
            if scored == name and region in regions
        ]
        return {"spotPlacementScoreSet": sorted(scores, key=lambda item: -item["score"])[:10]}

    def DescribeCapacityBlockOfferings(self, call):
        return blocks.describe(self.block_stocks, call)

    def SearchTrainingPlanOfferings(self, call):
        return sagemaker.training_plans(self.block_stocks, call)

    def DescribeSpotInstanceRequests(self, call):
        return self.account.describe_requests(call, self._page)

    def DescribeInstances(self, call):
        return self.account.describe_instances(call)

    def DescribeSubnets(self, call):
        return self.account.describe_subnets(call)

    def GetCapacityManagerAttributes(self, call):
        return self.capacity_manager.attributes(call)

    def GetCapacityManagerMetricData(self, call):
        return self.capacity_manager.metric_data(call, self._page)

    def LookupEvents(self, call):
        return self.account.look_up_events(call, self._page)

    def ListServiceQuotas(self, call):
        own = {name: vcpus for (region, name), vcpus in self.market.quotas.items() if region == call.region}
        named = {"Running On-Demand P instances": 4096, **own}
        quotas, token = self._page(call, lambda: [{"QuotaName": n, "Value": float(v)} for n, v in named.items()], 2)
        return {"Quotas": quotas} | ({"NextToken": token} if token else {})

    def GetProducts(self, call):
        assert call.region in _PRICING_REGIONS
        wanted = {term["Field"]: term["Value"] for term in call.parameters["Filters"]}

        def matching():
            if call.parameters["ServiceCode"] == "AmazonSageMaker":
                return sagemaker.price_list(self.market, call.parameters["Filters"])
            return [
                offer
                for place, price in self.market.on_demand.items()
                if wanted.get("instanceType", place[1]) == place[1]
                for attributes, offer in replies.offers(*place, price, self.market.effective_date, self.market.currency)
                if wanted.items() <= attributes.items()
            ]

        offers, token = self._page(call, matching, min(100, self.page_size))
        return {"FormatVersion": "aws_v1", "PriceList": offers} | ({"NextToken": token} if token else {})


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    # As AWS does, it keeps a connection open.
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with suppress(ConnectionError):  # the client gave up, or was killed
            super().handle()

    def do_POST(self):
        self._answer(self.server.fake)

    def do_GET(self):
        fake = self.server.fake
        if urlsplit(self.path).path in _UNSIGNED:
            self._answer(fake)
            return
        fault = fake.fault_for(Call("feed", "", ADVISOR, {}))
        if fault == "hang":
            self._stall(fake, trickle=False)
        elif fault:
            self._send(200 if fault == "garbage" else 503, "<html></html>")
        else:
            self._send(200, replies.advisor_feed(fake.market.bands), {"Last-Modified": fake.advisor_date})

    def _call(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        address = urlsplit(self.path)
        if address.path in _UNSIGNED:
            service, action = _UNSIGNED[address.path]
            token = self.headers.get("x-amz-sso_bearer_token")
            return Call(service, "", action, dict(parse_qsl(address.query), token=token))
        # One address serves every region. The signature says which was meant.
        scope = re.search(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/", self.headers["Authorization"])
        key, region, service = scope.groups()
        if service in ("ec2", "sts"):
            parameters = dict(parse_qsl(body))
            return Call(service, region, parameters["Action"], parameters, key)
        return Call(service, region, self.headers["X-Amz-Target"].rpartition(".")[2], json.loads(body), key)

    def _answer(self, fake):
        call = self._call()
        action = call.action
        fault = fake.fault_for(call)
        if fault in ("hang", "trickle"):
            return self._stall(fake, trickle=fault == "trickle")
        if fault == "garbage":
            return self._send(200, "<html><body>Please log in to the hotel's network</body></html>")
        if fault == "same-token":
            return self._send(200, replies.ec2_reply(action, {"spotPriceHistorySet": [], "nextToken": "again"}))
        try:
            if fault:
                raise fake.identity.denial(call, fault) if " " in fault else Refusal(fault, fake.refusal_text)
            reply = (getattr(fake, action, None) or getattr(fake.identity, action))(call)
        except Refusal as refusal:
            code, message = refusal.args
            write = {"ec2": replies.ec2_error, "sts": replies.sts_error}.get(call.service)
            error = write(code, message) if write else json.dumps({"__type": code, "Message": message})
            return self._send(_STATUS.get(code, 400), error)
        write = {"ec2": replies.ec2_reply, "sts": replies.sts_reply}.get(call.service)
        return self._send(200, write(action, reply) if write else json.dumps(reply))

    def _stall(self, fake, trickle):
        fake.stuck.set()
        self.close_connection = True
        if trickle:
            self.send_response(200)
            self.send_header("Content-Length", "1000000")
            self.end_headers()
        while not fake._closing.wait(0.1):
            if trickle:
                self.wfile.write(b" ")

    def _send(self, status, text, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *ignored):
        pass
