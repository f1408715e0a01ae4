import re
import runpy
from pathlib import Path

from flead_common.one_visit.accounting import WITHDRAWAL_FACTOR, epsilon_after, epsilon_of, rho_of
from flead_common.one_visit.sums import BOUND, QUERY_SIZE, SumLayout
from flead_common.study.settings import DELTA, EPSILON
from flead_common.study.tasks import DEFAULT_TASK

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


def test_the_figures_of_the_proof_are_those_of_the_accounting():
    page = " ".join((ROOT / "docs" / "secure-aggregation.md").read_text(encoding="utf-8").split())
    rho, sigma = rho_of(EPSILON, DELTA), SumLayout(("no", "yes"), DEFAULT_TASK).sigma(EPSILON, DELTA)
    twice, thrice = (epsilon_after(releases, EPSILON, DELTA) for releases in (2, 3))
    assert f"of {QUERY_SIZE} whole numbers" in page and f"B = {BOUND:,}" in page
    assert f"with fresh noise of {WITHDRAWAL_FACTOR}σ" in page
    assert f"ρ = {rho:.3f}, so for one label an item σ = {sigma:,}" in page
    assert f"ε = {EPSILON:g} becomes {twice:.1f}, and after a third release {thrice:.1f}" in page
    assert f"ten give ε = {epsilon_of(10**2 * rho, DELTA):.0f}" in page
