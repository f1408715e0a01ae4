import pytest
import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be limited.)
from threadpoolctl import ThreadpoolController

BLAS = ThreadpoolController().select(user_api="blas")


@pytest.fixture(autouse=True)
def one_blas_thread():
    """On these tiny matrices, more threads mostly wait for each other: with two, an audit takes five times the CPU."""
    with BLAS.limit(limits=1):
        yield
