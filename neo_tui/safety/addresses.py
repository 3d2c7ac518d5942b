"""Tell the internet's addresses from those of this machine and of the networks around it."""

from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Literal

_NAT64 = IPv6Network("64:ff9b::/96")


def zone_of(text: str) -> Literal["public", "loopback", "private"]:
    address = ip_address(text)
    if isinstance(address, IPv6Address):  # Some only wrap an IPv4 address.
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    if address.is_loopback or address.is_unspecified:
        return "loopback"
    special = address.is_multicast or address.is_reserved
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return "public" if address.is_global and not (special or site_local) else "private"
