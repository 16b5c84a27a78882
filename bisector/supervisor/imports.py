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
        self._asked: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self._asked.add(name)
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

        An extension stays mapped even if its import failed.
        """
        with open("/proc/self/maps", errors="replace") as maps:
            paths = {line.partition("/site-packages/")[2] for line in maps if ".so" in line}
        failed = {name.replace(".", "/") for name in self._asked if name not in sys.modules}
        return sorted({path.partition(".")[0] for path in paths if path} - failed)

    def _saw(self, name: str, origin: object) -> None:
        self._unseen.discard(name)
        self._note(
            "%s %s"
            % (name, os.path.realpath(origin) if isinstance(origin, str) and "." in origin else "")
        )
