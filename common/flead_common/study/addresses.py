"""Network addresses of the form host:port."""

import ipaddress
import re
from dataclasses import dataclass

_FORM = re.compile(r"(?:\[(?P<v6>[0-9a-fA-F:.]+)\]|(?P<name>[\w-]+(?:\.[\w-]+)*)):(?P<port>[0-9]{1,5})", re.ASCII)


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, value: object) -> "Address":
        match = _FORM.fullmatch(str(value).strip())
        if match and 1 <= int(match["port"]) <= 65535:
            address = cls((match["v6"] or match["name"]).lower(), int(match["port"]))
            if address.ip or (match["name"] and all(len(part) < 64 for part in address.host.split("."))):
                return address
        raise ValueError("host:port with no scheme, such as flead.example.org:9092 or [::1]:9092")

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        return self.ip.is_loopback if self.ip else self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
