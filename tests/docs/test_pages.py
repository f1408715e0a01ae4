import re
import runpy
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_reference_is_what_the_code_says():
    script = runpy.run_path(str(ROOT / "scripts" / "reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run python scripts/reference.py"


def test_every_page_that_the_readme_or_the_source_names_exists():
    sources = [path for name in ("flead", "common", "client", "server", "lab") for path in (ROOT / name).rglob("*.py")]
    named = {
        page
        for path in [ROOT / "README.md", ROOT / "certs" / "README.md", *sources]
        for page in re.findall(r"\bdocs/[\w/-]+\.(?:md|png|svg)", path.read_text(encoding="utf-8"))
    }
    assert len(named) > 10 and not [page for page in named if not (ROOT / page).exists()]
