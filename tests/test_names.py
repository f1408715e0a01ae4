import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("flead", "common/flead_common", "client/flead_client", "server/flead_server", "lab/flead_lab")


def test_no_public_type_name_is_defined_twice():
    homes = defaultdict(list)
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(str(path.relative_to(ROOT)))
    assert "Study" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
