"""The platforms on which every dependency has a wheel, so that installing needs no compiler."""

from typing import NamedTuple


class Platform(NamedTuple):
    title: str
    target: str
    """As uv's --python-platform takes it."""
    pythons: "tuple[str, ...]" = ("3.11", "3.12", "3.13")


OLDEST_MACOS = 12
PLATFORMS = {
    "win-amd64": Platform("Windows on Intel or AMD", "x86_64-pc-windows-msvc"),
    "macos-arm64": Platform(f"macOS {OLDEST_MACOS} or later on Apple silicon", "aarch64-apple-darwin"),
    "linux-x86_64": Platform("Linux on Intel or AMD", "x86_64-manylinux_2_28", ("3.11", "3.12", "3.13", "3.14")),
    "linux-aarch64": Platform("Linux on ARM", "aarch64-manylinux_2_28"),
}
_WAYS_OUT = {
    "macos-x86_64": "PyTorch and cryptography no longer have a build for Intel Macs. If this Mac has Apple silicon, "
    "use a Python that is built for it.",
    "macos-11": "PyArrow has no build for macOS 11. Update macOS.",
    "win-arm64": "PyPI has no PyTorch or cryptography for Windows on ARM. Python's installer for x64 may work, under "
    "emulation.",
    "win32": "PyTorch needs a 64-bit Python, and this one has 32 bits. Install the 64-bit one.",
}


def obstacle(platform: str, python: str) -> str:
    """Why FLEAD cannot be installed there, or nothing. `python` is as in 3.13."""
    if platform not in PLATFORMS:
        reason = _WAYS_OUT.get(platform, f"PyTorch has no build for this platform ({platform}).")
        return f"{reason} FLEAD runs on: {'; '.join(each.title for each in PLATFORMS.values())}."
    pythons = PLATFORMS[platform].pythons
    if python not in pythons:
        return (
            f"FLEAD needs Python {pythons[0]} to {pythons[-1]} here, because some of its dependencies lack a build for "
            f"Python {python}. Install Python {pythons[-1]}, and run this again with it."
        )
    return ""
