"""Loads the C++ extension, or says how to build it for this environment's torch."""

from _laplace_cpp_host import require_torch, wrong_torch

require_torch()
try:
    import torch  # noqa: F401 (it loads the LibTorch that the extension links)

    from ._engine import Prediction
    from ._engine import version as __version__
except ImportError as error:
    raise wrong_torch(f"it does not load: {error}") from error

__all__ = ["Prediction", "__version__"]
