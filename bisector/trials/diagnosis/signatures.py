"""Build titles that are the same for one bug across versions and paths, and differ between bugs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bisector.hiding.replace import redact
from bisector.outcomes import Signature
from bisector.text import one_line
from bisector.trials.diagnosis.frames import Frame

MODULE = "<module>"
# They come and go between Python versions, and belong to the function around them.
_INLINED = {"<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"}
# An environment's packages and scripts, and a commit's checkout.
_INSTALLED = re.compile(r"-packages/|/environments/\w+-\w+/|/wheels/\w+-\w+/source/")
_SCRUBS = [
    (r"\[\d\d:\d\d:\d\d\] |\[rank\d+\]: ?", ""),
    (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=[a-f]*\d)[0-9a-f]{12,}\b", "ID"),
    (r"\b0[xX][0-9a-fA-F]+\b", "ADDR"),
    (r"(?<![\w:/])(?:~|\.{1,2})?(?:/[^\s/'\"():,\[\]<>]+)+/([^\s/'\"():,\[\]<>]+)", r"\1"),
    (r"\b(?:tmp|pymp-|torch_|pytest-|psm_)(?=[a-z_]*\d)[a-z0-9_]{6,}|\btmp[a-z_]{8}\b", "TMP"),
    (r"\.cpython-[\w-]+\.so", ".so"),
    # Python 3.10 began to name the class in these messages, and later added suggestions.
    (r"^(?:[\w<>]+\.)+(\w+\(\)) (?=got|takes|missing)", r"\1 "),
    (r"\.? Did you mean:? '\w+'\?", ""),
    (
        r"(?<![\w.])[-+]?\d+(?:\.\d*)*(?:e[-+]?\d+)?(?:(?:a|b|rc|post|dev)\d+|\+\w+|\.(?=[pd]))*",
        "N",
    ),
    (r"N(?:[\[\]()]*,? +[\[(]*N\b)+", "N"),
]
_PATTERNS = [(re.compile(pattern), replacement) for pattern, replacement in _SCRUBS]


_CODE = re.compile(
    r"(?i)\b(?:\w*err(?:or|no)?|code|status|signal|result)\b[ :=(#]{1,3}(-?\d+|0x[0-9a-f]{1,8})\b"
    r"(?!\.\d| ?(?:[kmgt]i?b|bytes?|items?|elements?|of\b|%|[<>!=]))"
)


def error_codes(message: str) -> str:
    """Return the numbers in a message that identify the error, but not sizes or counts."""
    return ", ".join(
        dict.fromkeys(_CODE.findall(" ".join(message[:1000].strip().splitlines()[:2])))
    )


def scrub(message: str) -> str:
    """Return a message's first line, without what changes from one run or release to the next."""
    lines = [line.strip() for line in redact(message[:4000]).splitlines() if line.strip()]
    # A first line that ends in a colon only introduces the next.
    line = " ".join(lines[: 2 if lines and lines[0].endswith(":") else 1])[:1000]
    for pattern, replacement in _PATTERNS:
        line = pattern.sub(replacement, line)
    return one_line(line, 160)


@dataclass(frozen=True)
class Code:
    """This tells whose code a frame is in."""

    stdlib: str
    folder: str  # the trial's
    files: Mapping[str, bytes] = field(default_factory=dict)
    places: Mapping[tuple[str, int], tuple[str, str]] = field(default_factory=dict)  # class, text

    def owner(self, frame: Frame) -> str:
        """Return the module and class of the frame's function."""
        if frame.file.startswith("<"):
            return ""
        inside = _INSTALLED.split(self._relative(frame))[-1].removesuffix(".py")
        module = inside.rpartition("/")[2] if inside.startswith("/") else inside.replace("/", ".")
        known = self.places.get((frame.file, frame.line), ("", ""))
        return f"{module.removesuffix('.__init__')}:{known[0]}"

    def calls(self, frames: Sequence[Frame]) -> tuple[str, ...]:
        """Return the user's own lines among these frames, which no release changes."""
        mine = (f for f in self.own(frames) if not _INSTALLED.search(f.file))
        texts = (self.places.get((f.file, f.line), ("", ""))[1] for f in mine)
        typed = [f"line {f.line}" for f in frames[:1] if f.file == "<string>"]
        return tuple(dict.fromkeys(one_line(redact(text)) for text in (*typed, *texts) if text))[
            -8:
        ]

    def is_plumbing(self, frame: Frame) -> bool:
        if frame.file.startswith("<frozen ") or "/_bisector/" in frame.file:
            return True
        if frame.file.startswith("<cell ") or frame.file.endswith("run_notebook.py"):
            return True
        return frame.file.startswith(f"{self.stdlib}/") and "-packages/" not in frame.file

    def is_case(self, frame: Frame) -> bool:
        return self._relative(frame) in self.files or frame.file.startswith(
            ("<string>", "<ipython-input-")
        )

    def own(self, frames: Sequence[Frame]) -> list[Frame]:
        """Leave out the frames of the standard library, where all bugs look alike."""
        return [f for f in frames if not self.is_plumbing(f) and f.function not in _INLINED]

    def statement(self, frame: Frame) -> str:
        """Return the frame's line of the case.

        Unlike a library's, it is the same in any release.
        """
        lines = self.files.get(self._relative(frame), b"").splitlines()
        line = lines[frame.line - 1] if 0 < frame.line <= len(lines) else b""
        return line.decode("utf-8", "replace").partition("  #")[0].strip()

    def _relative(self, frame: Frame) -> str:
        return frame.file.removeprefix(f"{self.folder}/").removeprefix("./")


def sign(kind: str, frames: Sequence[Frame], code: Code, detail: str = "") -> Signature:
    own = code.own(frames)
    place = own[-1].function if own else ""
    if place == MODULE and not detail:
        # Any two crashes in a script's top level, or in two imports, would otherwise be one.
        last = own[-1]
        module = last.file.removesuffix("/__init__.py").rpartition("/")[2]
        detail = scrub(code.statement(last)) if code.is_case(last) else f"importing {module}"
    detail = f"{detail}{cell_of(frames)}".strip()
    title = kind + (f" in {place}" if place else "") + (f": {detail}" if detail else "")
    marks = {"owner": code.owner(own[-1]), "calls": code.calls(frames)} if own else {}
    return Signature(one_line(title, 300), kind, place, detail, path_of(own), **marks)  # type: ignore[arg-type]


def cell_of(frames: Sequence[Frame]) -> str:
    """Return a label for the notebook cell that these frames are in, if any."""
    return next((f" [{f.file[1:-1]}]" for f in frames if f.file.startswith("<cell ")), "")


def path_of(frames: Sequence[Frame]) -> tuple[str, ...]:
    return tuple(frame.function for frame in frames[-8:])
