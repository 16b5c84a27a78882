"""Note which functions of some packages a case calls, and the plain values that they are given."""

import enum
import sys
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

_MOST_CALLS = 200000  # after these, the case runs at its own speed
_MOST_VALUES = 8  # of one parameter
_IMPORT = "_find_and_load"


class Tracer:
    """Each note is a function, or a function, a parameter and a value, with tabs between."""

    def __init__(self, modules: "list[str]", note: "Callable[[str], None]") -> None:
        self._modules, self._note = set(modules), note
        self._values: dict[str, set[str]] = {}
        self._calls = self._imports = 0

    def start(self) -> None:
        threading.setprofile(self._on_event)
        sys.setprofile(self._on_event)

    def _on_event(self, frame: "FrameType", event: str, _: object) -> None:
        if event not in ("call", "return"):
            return
        if frame.f_code.co_name == _IMPORT:
            self._imports = max(0, self._imports + (1 if event == "call" else -1))
        elif not self._imports:
            module = str(frame.f_globals.get("__name__"))
            if module.partition(".")[0] in self._modules:
                self._see(module + "." + frame.f_code.co_name, frame)
            self._calls += event == "call"
            if self._calls > _MOST_CALLS:
                sys.setprofile(None)

    def _see(self, function: str, frame: "FrameType") -> None:
        """This also runs when the function ends, since it may replace a None with a default."""
        if function not in self._values:
            self._values[function] = set()
            self._note(function)
        code, variables = frame.f_code, frame.f_locals
        for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            text, parameter = _plain(variables.get(name, ...)), function + "\t" + name
            seen = self._values.setdefault(parameter, set())
            if text and text not in seen and len(seen) < _MOST_VALUES:
                seen.add(text)
                self._note(parameter + "\t" + text)


def _plain(value: object) -> str:
    """Return a value that could be a default as text, and any other as an empty one."""
    if issubclass(type(value), enum.Enum):
        return ascii(getattr(value, "_name_", ""))
    if type(value) is str or type(value) is bytes:
        return ascii(value) if len(value) <= 40 else ""
    if type(value) is int:
        return str(value) if abs(value) < 2**64 else ""
    return repr(value) if type(value) in (bool, float) else ""
