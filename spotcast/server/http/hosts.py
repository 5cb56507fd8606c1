"""The names by which a daemon without a token may be called.

A web page can point its own name at 127.0.0.1, and then read whatever listens there. That is DNS rebinding, and the
only sign of it is the page's name in the Host header.
"""

import re
import socket
from collections.abc import Collection
from ipaddress import ip_address

# The last two are how a container calls the machine that it runs on.
_LOCAL_NAMES = ("localhost", "host.docker.internal", "host.containers.internal")


def own_names(listen_host: str, bound_address: str, allowed: Collection[str]) -> frozenset[str] | None:
    """None for a daemon that listens on a network, where it can't know its names unless they are `allowed`."""
    if not allowed and not ip_address(bound_address).is_loopback:
        return None
    return frozenset(map(_without_port, [*_LOCAL_NAMES, socket.gethostname(), listen_host, *allowed]))


def is_own(host_header: str, names: Collection[str]) -> bool:
    """An IP address always is, since no DNS is involved. So is a missing header, since browsers always send one."""
    name = _without_port(host_header)
    try:
        ip_address(name.removeprefix("[").removesuffix("]"))
    except ValueError:
        return not name or name in names or name.endswith(".localhost")
    return True


def _without_port(host: str) -> str:
    return re.sub(r"\.?(:\d*)?$", "", host.lower())
