"""The fake's side of signing in: STS, SSO and `aws login`. Every name and secret here is made up."""

import time
from datetime import UTC, datetime, timedelta

from tests.fake_aws.replies import Refusal

ACCOUNT = "123456789012"
PERSON = "jo.bloggs@example.com"
MFA_CODE = "246810"
SSO_TOKEN = "dummy-sso-token"
ROLE_KEY = "ASIADUMMYROLEKEY0000"
SECRET, TOKEN = "dummy-role-secret", "dummy-role-token"


def partition_of(region):
    for prefix, partition in {"us-gov-": "aws-us-gov", "eusc-": "aws-eusc", "cn-": "aws-cn"}.items():
        if region.startswith(prefix):
            return partition
    return "aws"


class Identity:
    def __init__(self):
        self.partition = "aws"
        self.account = ACCOUNT
        self.caller = f"user/{PERSON}"
        self.needs_mfa = False

    @property
    def arn(self):
        return f"arn:{self.partition}:sts::{self.account}:{self.caller}"

    def denial(self, call, reason):
        """As AWS words it. `reason` is like "with an explicit deny in a service control policy"."""
        code = {"ec2": "UnauthorizedOperation", "sts": "AccessDenied"}.get(call.service, "AccessDeniedException")
        return Refusal(code, f"User: {self.arn} is not authorized to perform: {call.service}:{call.action} {reason}")

    def GetCallerIdentity(self, call):
        return {"Account": self.account, "Arn": self.arn, "UserId": f"AROADUMMYROLEID00000:{PERSON}"}

    def AssumeRole(self, call):
        if self.needs_mfa and call.parameters.get("TokenCode") != MFA_CODE:
            raise Refusal("AccessDenied", "MultiFactorAuthentication failed with invalid MFA one time pass code.")
        self.caller = f"assumed-role/{call.parameters['RoleArn'].rpartition('/')[2]}/{PERSON}"
        expiry = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
        keys = {"AccessKeyId": ROLE_KEY, "SecretAccessKey": SECRET, "SessionToken": TOKEN, "Expiration": expiry}
        return {"Credentials": keys, "AssumedRoleUser": {"Arn": self.arn, "AssumedRoleId": "AROADUMMYROLEID00000:x"}}

    def GetRoleCredentials(self, call):
        if call.parameters["token"] != SSO_TOKEN:
            raise Refusal("UnauthorizedException", "Session token not found or invalid")
        self.caller = f"assumed-role/AWSReservedSSO_{call.parameters['role_name']}_0123456789abcdef/{PERSON}"
        keys = {"accessKeyId": ROLE_KEY, "secretAccessKey": SECRET, "sessionToken": TOKEN}
        return {"roleCredentials": keys | {"expiration": int(time.time() + 3600) * 1000}}

    def CreateOAuth2Token(self, call):
        keys = {"accessKeyId": ROLE_KEY, "secretAccessKey": SECRET, "sessionToken": TOKEN}
        return {"accessToken": keys, "tokenType": "aws_sigv4", "expiresIn": 900, "refreshToken": "dummy-refresh"}
