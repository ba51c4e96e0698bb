"""`stagger run` puts this first on PYTHONPATH. It runs the sitecustomize that it hides, too."""

import contextlib
import importlib.machinery
import importlib.util
import os
import sys


def _install() -> None:
    import stagger

    stagger._install()


def _chain() -> None:
    def is_ours(path: str) -> bool:
        # A folder into which the wheel was installed has the package too, but has it on record.
        has_package = os.path.exists(os.path.join(path, "stagger", "_torch.py"))
        return has_package and not any(name.endswith(".dist-info") for name in os.listdir(path))

    others = [path for path in sys.path if not is_ours(path)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        module = importlib.util.module_from_spec(spec)
        sys.modules["sitecustomize"] = module
        spec.loader.exec_module(module)


with contextlib.suppress(Exception):
    _install()
_chain()
