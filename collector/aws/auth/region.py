"""The user's own AWS region, as their settings give it. No call is made."""

import os
import re
from typing import Any

import botocore.session
from botocore.exceptions import BotoCoreError

from collector.aws.auth.credentials import explain_settings
from storage.domain.clouds.aws import REGION_SHAPE


def own_region(botocore_session: Any = None) -> str | None:
    """AWS_REGION, else AWS_DEFAULT_REGION, else the profile's. None if there is none, or it is no region's name."""
    session = botocore_session or botocore.session.get_session()
    try:
        # The AWS CLI reads AWS_REGION first, and botocore doesn't read it at all.
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    except BotoCoreError as error:
        raise explain_settings(error) from error
    return region if re.fullmatch(REGION_SHAPE, region or "") else None
