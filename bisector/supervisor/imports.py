"""Note where each of the environment's packages is really imported from."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import PathFinder
else:
    from _frozen_importlib_external import PathFinder


class Watcher:
    """This is the first import finder. It only observes, and never finds a module."""

    def __init__(self, note: "Callable[[str], None]") -> None:
        self._note = note
        site = "%s/lib/python%d.%d/site-packages" % (sys.prefix, *sys.version_info[:2])
        self._installed = {name.partition(".")[0] for name in os.listdir(site)}
        self._unseen = set(self._installed)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # unittest imports its `main` once its suites are defined.
        if name == "unittest.main" and hasattr(sys.modules.get("unittest.suite"), "TestSuite"):
            from . import unittest_plugin

            unittest_plugin.install()
        if name in self._unseen:
            spec = PathFinder.find_spec(name)
            self._saw(name, spec.origin if spec else None)

    def find_module(self, name: str, path: object = None) -> None:
        """Find nothing. Old libraries call this method on every finder."""

    def look_back(self) -> None:
        """Note the modules that a finder ahead of this one, such as pytest's, has imported."""
        for name in self._unseen.intersection(sys.modules):
            self._saw(name, getattr(sys.modules[name], "__dict__", {}).get("__file__"))

    def loaded(self) -> "list[str]":
        names = filter(lambda name: isinstance(name, str), list(sys.modules))
        return [name for name in names if name.partition(".")[0] in self._installed]

    def binaries(self) -> "list[str]":
        """List the environment's binaries that are in use, each by its path with no suffix.

        An extension stays mapped even if its import failed, so that is known by its module.
        """
        files = [
            getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()]
        ]
        paths = {file for file in files if isinstance(file, str) and file.endswith(".so")}
        with open("/proc/self/maps", errors="replace") as maps:
            mapped = {line.rstrip("\n").partition(" /")[2] for line in maps if ".so" in line}
        paths.update(path for path in mapped if ".cpython-" not in path and ".abi3." not in path)
        inside = (path.partition("/site-packages/")[2] for path in paths)
        return sorted({path.partition(".")[0] for path in inside if path})

    def _saw(self, name: str, origin: object) -> None:
        self._unseen.discard(name)
        self._note(
            "%s %s"
            % (name, os.path.realpath(origin) if isinstance(origin, str) and "." in origin else "")
        )
