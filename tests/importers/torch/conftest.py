import warnings

import pytest


@pytest.fixture(autouse=True)
def torch():
    """PyTorch, with no graphs left from other tests. It is imported only by a process that runs one of these."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.compiler.reset()
        yield torch
