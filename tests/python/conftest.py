import warnings

import pytest
import torch
from laplace_cpp import LaplaceWarning

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def quiet_advice():
    """The networks here are untrained, which the library rightly warns of."""
    with warnings.catch_warnings(action="ignore", category=LaplaceWarning):
        yield
