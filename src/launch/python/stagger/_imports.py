"""Running something when the script has imported a module, without importing it ourselves."""

from __future__ import annotations

import importlib.util
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class Watcher:
    """A finder that finds nothing itself, but wraps the loading of the modules that it watches."""

    def __init__(self, patches: dict[str, Callable[[Any], None]]) -> None:
        self.patches = patches

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        patch = self.patches.pop(name, None)
        if not patch:
            return None
        try:
            spec = importlib.util.find_spec(name)
        finally:
            # A library may only be asking whether the module exists.
            self.patches[name] = patch
        loader: Any = spec and spec.loader
        if not hasattr(loader, "__dict__") or isinstance(loader, type):
            return spec
        run = loader.exec_module

        def run_and_patch(module: ModuleType) -> None:
            run(module)
            if module.__name__ == name and self.patches.pop(name, None) is not None:
                try:
                    patch(module)
                except Exception as error:
                    print(f"stagger: cannot hook {name}: {error!r}", file=sys.stderr)

        loader.exec_module = run_and_patch
        return spec
