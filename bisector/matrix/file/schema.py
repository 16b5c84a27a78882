"""Defines what a matrix file may say."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_validator,
)

from bisector.backends.slurm.options import checked_options
from bisector.matrix.file.settings import CASE_FLAGS
from bisector.packages.conda.specs import spec_of
from bisector.packages.versions import Selector

_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_QUANTITY = r"(\d{1,15}(?:\.\d*)?|\.\d+)\s*([a-z]*)\s*"


def parse_duration(value: object) -> float:
    text = str(value).strip().lower()
    parts = re.findall(_QUANTITY, text)
    whole = not re.sub(_QUANTITY, "", text) and (len(parts) == 1 or all(u for _, u in parts))
    known = whole and all(unit in _SECONDS for _, unit in parts)
    if known and (seconds := sum(float(number) * _SECONDS[unit] for number, unit in parts)):
        return seconds
    raise ValueError(f"'{value}' is not a duration above zero. Write 20, 20s, 2 min or 1h30m")


def parse_size(value: object) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+)\s*([kmgt])i?b?", str(value).strip().lower())
    if found and (size := int(float(found[1]) * 1024 ** ("kmgt".index(found[2]) + 1))):
        return size
    raise ValueError(f"'{value}' is not a size with a unit. Write 512MB or 4GB")


def parse_moment(text: str) -> datetime:
    """Return the moment at which a date ends in UTC, or the moment that a timestamp names."""
    try:
        if len(text) <= len("2024-01-31"):
            return datetime.combine(date.fromisoformat(text) + timedelta(days=1), time(), UTC)
        moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise ValueError(f"'{text}' is not a date. Write it as 2024-01-31") from None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def check_deps(text: str) -> str:
    if (mode := text.lower().replace("_", "-")) in ("release-date", "latest"):
        return mode
    try:
        parse_moment(text)
    except ValueError:
        raise ValueError(
            f"'{text}' is not release-date, latest or a date such as 2024-01-31"
        ) from None
    return text


def check_python(text: str) -> str:
    if text in ("auto", "system") or "/" in text:
        return text
    found = re.fullmatch(r"(?:c?python\s*)?(3\.(\d+)(?:\.\d+)?)(?:\.[x*])?", text.lower())
    if not found or int(found[2]) < 6:
        raise ValueError(
            f"'{text}' is not a Python to run cases on. Write auto, system, the path of an "
            "interpreter, or a version from 3.6 on"
        )
    return found[1]


def check_requirement(text: str) -> str:
    """Check a requirement, `-r FILE` or local project.

    Paths are checked when the matrix is read.
    """
    if re.match(r"[<>=!~]", text):
        raise ValueError(
            f"'{text}' names no package. In [...] a comma ends the item, so quote the whole "
            'requirement: "numpy>=1.1,<2"'
        )
    if spec := spec_of(text):
        return text if "{" in text else spec.normalised().line
    if not re.match(r"-[rec]|--(requirement|editable|constraint)|[./~]", text) and "/" not in text:
        try:
            Requirement(re.sub(r"\{[\w.-]+\}", "0", text))
        except InvalidRequirement:
            raise ValueError(
                f"'{text}' is not a requirement. Write numpy, \"numpy<2\", -r FILE or ./project"
            ) from None
    return text


def _check_selectors(texts: list[str]) -> list[str]:
    for text in texts:
        Selector.parse(text)
    ends = [text[0] for text in texts if text[0] in "<>" and "," not in text]
    if "><" in "".join(ends):
        raise ValueError(
            f"{texts} would mean every release in either range. For those in both, quote them "
            f'as one: "{",".join(texts)}"'
        )
    return texts


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _spelled(schema: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema(schema)


_SCALAR = {"type": ["string", "number", "boolean"]}
_ONE_OR_MORE = _spelled({"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]})
_NULLABLE = {"type": ["string", "number", "boolean", "null"]}

Text = Annotated[str, Field(min_length=1), _spelled(_SCALAR)]
Value = Annotated[str, _spelled(_SCALAR)]
SrunOptions = Annotated[Value, AfterValidator(checked_options)]
Texts = Annotated[list[Text], BeforeValidator(_listed), _ONE_OR_MORE]
Duration = Annotated[float, BeforeValidator(parse_duration), _spelled(_SCALAR)]
Size = Annotated[int, BeforeValidator(parse_size), _spelled({"type": "string"})]
Accelerator = Annotated[Literal["cuda", "rocm"], BeforeValidator(lambda v: str(v).lower())]
VariableName = Annotated[str, Field(pattern=r"^[^=\s\x00]+$")]
PackageName = Annotated[
    str, Field(pattern=r"^([A-Za-z0-9][\w.-]*(\[[\w., -]+\])?|[^\s\[=<>]+::\w[\w.-]*)$")
]
Versions = Annotated[Texts, Field(min_length=1), AfterValidator(_check_selectors), _ONE_OR_MORE]
Requirements = Annotated[
    list[Annotated[Text, AfterValidator(check_requirement)]], BeforeValidator(_listed), _ONE_OR_MORE
]
Pythons = Annotated[
    list[Annotated[Text, AfterValidator(check_python)]],
    Field(min_length=1),
    BeforeValidator(_listed),
    _ONE_OR_MORE,
]
Values = Annotated[
    list[str | None],
    Field(min_length=1),
    BeforeValidator(_listed),
    _spelled({"anyOf": [_NULLABLE, {"type": "array", "items": _NULLABLE}]}),
]
Condition = Annotated[dict[str, Values], Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        alias_generator=lambda name: name.replace("_", "-"),
    )


def _key(description: str, default: Any = None) -> Any:
    return Field(default=default, description=description)


def _setting(key: str, default: Any = None) -> Any:
    return _key(CASE_FLAGS[key].help, default)


def check_caches(value: object) -> list[str]:
    words = [str(word) for word in (value if isinstance(value, list) else [value])]
    for word in words:
        if word.startswith("/") or ".." in word.split("/") or not word.strip("~/."):
            raise ValueError(f"'{word}' is not a folder below HOME. Write it as .cache/models")
    switches = {"off": "off", "false": "off", "no": "off", "on": "", "true": "", "yes": ""}
    return list(
        filter(None, (switches.get(w.lower(), w.removeprefix("~/").strip("/")) for w in words))
    )


class Layer(Section):
    """What the matrix, a platform, a case or an adjustment adds to a cell, in that order."""

    requirements: Requirements = _key("Installed beside the packages; not an axis.", [])
    env: dict[VariableName, Values] = _key("Variables. A list is an axis; null is unset.", {})
    pass_env: Texts = _setting("pass_env", [])
    index_url: Text | None = _key("The package index, in place of the user's own.")
    extra_index_urls: Texts = _key("Indexes that are tried before it.", [])
    find_links: Texts = _key("Pages or folders of wheels.", [])
    install: dict[PackageName, Text] = _key(
        "What to install for a package axis, such as 'mxnet-cu102=={mxnet}'.", {}
    )
    from_source: Texts = _key("Packages to compile against the others in the cell.", [])


class PlatformSection(Layer):
    accelerator: Accelerator | None = _key("The hardware that this platform runs on.")
    image: Text | None = _key("A container image.")
    dockerfile: Text | None = _key("A Dockerfile to build the image from.")
    context: Text | None = _key("The Dockerfile's build context. By default its own folder.")
    build_args: dict[VariableName, Value] = _key("Arguments for the Dockerfile.", {})
    needs_image: bool = _key("Skip the platform rather than run it without its image.", False)
    probe: Text | None = _key("A script that runs one small kernel on the accelerator.")
    srun: SrunOptions | None = _key("Run each trial as one srun, with these options.")
    python: Pythons | None = _key("In place of the matrix's.")
    only: Condition | None = _key("The cells that exist on this platform.")

    @model_validator(mode="after")
    def _one_image(self) -> "PlatformSection":
        if self.image and self.dockerfile:
            raise ValueError("it has both 'image' and 'dockerfile'. Keep one")
        if self.needs_image and not (self.image or self.dockerfile):
            raise ValueError("'needs-image' is set, but no image. Add 'image' or 'dockerfile'")
        return self


class CaseSection(Layer):
    script: Text | None = _key("A script that exits 0 when healthy, or a notebook.")
    command: Text | list[Value] | None = _key("A command, run without a shell.")
    description: Text | None = _key("What goes wrong, in a line.")
    link: Text | None = _key("The address of the bug's report.")
    project: Text | None = _setting("project")
    files: Texts = _setting("files", [])
    data: dict[Annotated[str, Field(pattern=r"^[\w][\w.-]*$")], Text] = _setting("data", {})
    artifacts: Texts = _setting("artifacts", [])
    caches: Annotated[list[str], BeforeValidator(check_caches), _ONE_OR_MORE] = _setting(
        "caches", []
    )
    platforms: Texts = _key("Where the case runs. By default everywhere.", [])
    only: Condition | None = _key("The cells that exist for this case.")
    timeout: Duration = _setting("timeout", 60.0)
    idle_timeout: Duration | None = _setting("idle_timeout")
    memory: Size | None = _setting("memory")
    repeat: Annotated[int, Field(ge=1, le=100_000)] = _setting("repeat", 1)
    accelerator: Accelerator | None = _key("What the bug needs. Elsewhere the case is a control.")
    gpus: Annotated[int, Field(ge=1)] = _setting("gpus", 1)
    share_gpu: bool = _setting("share_gpu", False)
    network: bool = _setting("network", False)
    srun: SrunOptions | None = _key("Run each trial as one srun, with these options too.")

    @model_validator(mode="after")
    def _one_command(self) -> "CaseSection":
        if bool(self.script) == bool(self.command):
            raise ValueError("it needs 'script' or 'command', and only one of them")
        return self


class Adjustment(Layer):
    when: Condition = Field(description="The cells to adjust.")


class SourceSection(Section):
    repository: Text | None = _key("A git URL or path.")
    subdirectory: Text | None = _key("Where the project is in the repository.")
    build: Text | None = _key("A shell command that leaves a wheel in $BISECTOR_WHEEL_DIR.")
    isolated: bool = _key("false: build with the cell's other packages installed.", True)
    requirements: Requirements = _key("Installed for the build alone.", [])
    env: dict[VariableName, Value] = _key("Variables for the build.", {})
    timeout: Duration = _key("The limit for one build.", 3600.0)
    wheel_index: Annotated[str, Field(pattern=r"\{commit\}")] | None = _key(
        "An index that has each commit's wheel, with {commit} for its hash."
    )
    commit_attribute: Annotated[str, Field(pattern=r"^\w+(\.\w+)+$")] | None = _key(
        "Where the installed package names its commit, such as torch.version.git_version."
    )


class MatrixFile(Layer):
    """A bisector matrix: repro cases, and the versions and platforms to run them on."""

    cases: Annotated[dict[Text, CaseSection], Field(min_length=1)]
    packages: dict[PackageName, Versions] = _key("Each is an axis.", {})
    python: Pythons = _key("auto, system, a version, a list of versions, or a path.", ["auto"])
    deps: Annotated[Text, AfterValidator(check_deps)] = _key(
        "When unpinned packages are resolved: release-date, latest, or a date.", "release-date"
    )
    platforms: dict[Text, PlatformSection] = _key("Images, accelerators and their indexes.", {})
    exclude: list[Condition] = _key("Cells to leave out.", [])
    adjust: list[Adjustment] = _key("Changes to the cells that match a condition.", [])
    sources: dict[PackageName, SourceSection] = _key("How to build packages from source.", {})
