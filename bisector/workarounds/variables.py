"""Chooses the variables to try, and divides them into groups that share a trial."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bisector.hiding.harmless import is_secret_name
from bisector.workarounds.catalogue import Catalogue
from bisector.workarounds.record import Setting
from bisector.workarounds.watched import Switch

GROUP_SIZE = 12
_MOST_WORDS = 3  # other than on and off, for one switch
_ON, _OFF = ("1", "true", "yes", "on", "y", "t"), ("0", "false", "no", "off", "n", "f")
_OPPOSITE = dict(zip(_ON + _OFF, _OFF + _ON, strict=True))
# These belong to the terminal or the tools around the case. No guess at them means anything.
_NO_SWITCH = re.compile(
    r"(BISECTOR|PYTEST|XDG|LC|PIP|UV|CONDA|COV|COVERAGE)_.*|LANG|LANGUAGE|TERM|COLUMNS|LINES"
    r"|PAGER|EDITOR|SHELL|TE?MP(DIR)?|VIRTUAL_ENV|PYTHON[A-Z]+|CI|PATH|HOME|USER|.*COLORS?|_.*"
)
_OF_A_PLACE = re.compile(
    r"(.*_)?(PATH|HOME|DIRS?|FOLDER|FILE|ROOT|PREFIX|UR[LI]|ENDPOINT|HOST|PORT|ADDR(ESS)?|USER|RC)"
)
# As in "set the environment variable FOO=1", or "set FOO to 1".
_ADVICE = re.compile(
    r"(?<![\w$-])([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)[`'\"]?"
    r"(?:=|(?: env\w*)?(?: var\w*)? to )[`'\"]?([\w:]+(?:[.-]\w+)*)(?![\w/])"
)
_MOST_ADVISED = 6


@dataclass
class Guesses:
    likely: list[Setting] = field(default_factory=list)
    # The rest of the catalogue. A library may be there without a package, as it is in an image.
    unlikely: list[Setting] = field(default_factory=list)
    withheld: dict[str, list[str]] = field(default_factory=dict)  # names, by the reason


def guesses(
    catalogue: Catalogue,
    symptom: str,
    installed: Collection[str],
    switches: Iterable[Switch],
    own: Mapping[str, str],
    log: str,
) -> Guesses:
    """Return the settings to try. `own` has the user's variables, and `log` is the failure's."""
    advised = dict.fromkeys(_setting(*found) for found in _ADVICE.findall(log)[::-1])
    likely = [s for s in advised if s.name not in own and not _NO_SWITCH.fullmatch(s.name)]
    likely, unlikely = likely[:_MOST_ADVISED], []
    for name, entry in catalogue.variables.items():
        settings = [_setting(name, value) for value in entry.values if own.get(name) != value]
        if entry.suits(installed, symptom):
            likely += settings
        elif not entry.unsafe:
            unlikely += settings
    for switch in switches:
        if _is_switch(switch):
            likely += [_setting(switch.name, value) for value in _values(switch)]
    likely += [_setting(name, None) for name in own]
    found = Guesses(unlikely=[setting for setting in unlikely if setting not in likely])
    for setting in dict.fromkeys(likely):
        if danger := catalogue.danger(setting):
            # The user's own proxies and certificates would crowd out what the library asked for.
            if setting.value is not None:
                names = found.withheld.setdefault(danger, [])
                names += [] if setting.name in names else [setting.name]
        elif not is_secret_name(setting.name):
            found.likely.append(setting)
    return found


def _is_switch(switch: Switch) -> bool:
    """Say whether a guess at a variable means anything. How it is read counts above its name."""
    if not re.fullmatch(r"[A-Za-z_]\w*", switch.name) or _NO_SWITCH.fullmatch(switch.name):
        return False
    is_on_or_off = any(word.lower() in _OPPOSITE for word in (switch.default, *switch.compared))
    return is_on_or_off or not _OF_A_PLACE.fullmatch(switch.name)


def _setting(name: str, value: str | None) -> Setting:
    return Setting("variable", name, value)


def _values(switch: Switch) -> list[str]:
    """Return what may change a switch: on and off as its library spells them, and other words."""
    default = switch.default.lower()
    words = [word for word in dict.fromkeys(switch.compared) if word.lower() != default]
    others = [word for word in words if word.lower() not in _OPPOSITE][:_MOST_WORDS]
    if default in _OPPOSITE:
        sides = [_OFF if default in _ON else _ON]
        usual = [_in_case_of(switch.default, _OPPOSITE[default])]
    elif not default or default.lstrip("-").isdecimal():
        sides, usual = [_ON, _OFF], ["1", "0"]
    else:
        sides, usual = [_ON, _OFF], []
    spelled = [word for side in sides for word in [w for w in words if w.lower() in side][:1]]
    return list(dict.fromkeys([*spelled, *usual, *others]))


def _in_case_of(model: str, word: str) -> str:
    return word.upper() if model.isupper() else word.title() if model.istitle() else word


def in_groups(settings: Sequence[Setting], crosswise: bool = False) -> Iterator[list[Setting]]:
    """Yield groups in which no variable occurs twice.

    One variable may undo another's cure. Two that share a group are apart in the `crosswise` ones.
    """
    seen: Counter[str] = Counter()
    layers = defaultdict(list)
    for setting in settings:
        layers[seen[setting.name]].append(setting)
        seen[setting.name] += 1
    for layer in layers.values():
        if crosswise:
            yield from (layer[at::GROUP_SIZE] for at in range(min(GROUP_SIZE, len(layer))))
        else:
            yield from (layer[at : at + GROUP_SIZE] for at in range(0, len(layer), GROUP_SIZE))
