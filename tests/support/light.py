"""The light install, played by the full one."""

from flead_common.install import FULL_ONLY


def light_environment(folder):
    """Variables under which Python, and any child of it, cannot import what the light install lacks."""
    (site := folder / "light").mkdir()
    (site / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({FULL_ONLY}))\n")
    return {"PYTHONPATH": str(site)}
