from importlib import metadata

import _laplace_cpp_host as host
import pytest


def test_another_torch_is_refused_with_the_command_that_mends_it(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda name: host.built_for() + "+cpu")
    host.require_torch()
    monkeypatch.setattr(metadata, "version", lambda name: "2.9.0")
    with pytest.raises(ImportError, match=r"(?s)has torch 2\.9\.0.*pip install --no-build-isolation"):
        host.require_torch()
