"""Seals every Python process that a test starts: it can reach this machine and no other.

An attempt on another host is stopped before its name is even looked up, and is written down.
"""

import os
import sys
from ipaddress import ip_address
from pathlib import Path

RECORD = Path(os.environ["SEALED_RECORD"])
# A proxy on loopback would carry a request out.
os.environ["no_proxy"] = "*"


def is_here(host):
    try:
        address = ip_address(host)
    except ValueError:
        return host in (None, "", "localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def audit(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if not is_here(host):
        with (RECORD / "stopped").open("a") as file:
            print(host, file=file)
        raise PermissionError(f"The tests do not reach {host}.")


sys.addaudithook(audit)
(RECORD / f"sealed.{os.getpid()}").touch()
