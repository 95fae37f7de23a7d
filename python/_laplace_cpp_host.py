"""Checks the environment's torch, and runs the `laplace` program. It stands outside the package laplace_cpp so that the
program starts without the seconds that importing torch takes."""

import os
import sys
from importlib import metadata, util
from pathlib import Path


def folder_of(package: str) -> Path | None:
    found = util.find_spec(package)
    return Path(found.submodule_search_locations[0]) if found and found.submodule_search_locations else None


def built_for() -> str:
    return ((folder_of("laplace_cpp") or Path()) / "torch_version.txt").read_text().strip()


def wrong_torch(fault: str) -> ImportError:
    return ImportError(
        f"laplace_cpp was built for torch {built_for()}, but {fault}. To build it for this environment's torch, run:\n"
        "    pip install scikit-build-core cmake ninja\n"
        "    pip install --no-build-isolation --no-deps --no-cache-dir --force-reinstall SOURCE\n"
        f"with the project's folder or git URL as SOURCE. Or else run: pip install torch=={built_for()}"
    )


def require_torch() -> None:
    """LibTorch's binary interface changes with every release."""
    try:
        found = metadata.version("torch")
    except metadata.PackageNotFoundError:
        raise wrong_torch("this environment has no torch") from None
    if found.split("+")[0] != built_for():
        raise wrong_torch(f"this environment has torch {found}")


def run_program() -> None:
    try:
        require_torch()
    except ImportError as error:
        sys.exit(f"error: {error}")
    package, torch = folder_of("laplace_cpp") or Path(), folder_of("torch") or Path()
    # PyPI's torch has its CUDA libraries beside it, and conda's has LibTorch in the environment's own folder.
    folders = [torch / "lib", *torch.parent.glob("nvidia/*/lib"), os.environ.get("LD_LIBRARY_PATH")]
    environment = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(str(folder) for folder in folders if folder)}
    os.execve(package / "bin" / "laplace", ["laplace", *sys.argv[1:]], environment)
