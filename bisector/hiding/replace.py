"""Takes the secrets out of a text.

`redact` is for what is only read. `with_references` is for what may run again: it changes no more
than it must, and `filled` undoes it exactly.
"""

import re
from collections.abc import Callable
from itertools import takewhile

from bisector.hiding import shapes
from bisector.hiding.harmless import (
    is_harmless,
    is_one_word,
    is_ordinary,
    is_secret_name,
    is_trivial,
)
from bisector.hiding.known import Kind, Secret, is_made_up, known, variable_for
from bisector.hiding.references import HIDDEN, REFERENCE, reference

_SHORTEST_FRAGMENT = 8
_Hide = Callable[[str, str], str]  # from a secret and a name for it, to what takes its place


def redact(text: str) -> str:
    """Return a text that is safe to show. One that is nothing but a secret becomes `***`."""
    secret = known().get(text)
    return HIDDEN if secret and secret.kind is not Kind.ADDRESS else redact_for_store(text)


def redact_for_store(text: str) -> str:
    """Return a text with each known secret as a reference, and any other as `***`."""
    if len(text) < 6:
        return text
    secrets = [each for each in known().secrets if each.kind is not Kind.ADDRESS]
    text = _without_fragments(_referring(text, secrets), secrets)
    if "://" in text:
        text = shapes.LOGIN.sub(_shown_login, text)
    return _without_shapes(text, lambda value, name: HIDDEN)


def with_references(text: str) -> str:
    """Return a command's word, a variable's value or a file's text, with references for secrets."""

    def hide(value: str, name: str) -> str:
        return reference(known().name_for(value, name))

    if secret := known().get(text):
        return reference(secret.name)
    text = _referring(text, [each for each in known().secrets if each.kind is not Kind.WORD])
    for word in (each for each in known().secrets if each.kind is Kind.WORD and each.value in text):
        # Only where it is set, since code may use the same word in other ways.
        name = word.name.replace("_", "[_-]")
        setting = rf"((?<!\w){name}[\"']?\s?[=:]\s?[\"']?|--(?i:{name})[= ]){word.value}\b"
        text = re.sub(setting, rf"\g<1>{reference(word.name)}", text)
    if "://" in text:
        text = shapes.LOGIN.sub(lambda found: _kept_login(found, hide), text)
    return _without_shapes(text, hide)


def redact_bytes(data: bytes) -> bytes:
    """Hide the secrets in a file that a case wrote."""
    return _in_file(data, redact_for_store)


def bytes_with_references(data: bytes) -> bytes:
    """Hide the secrets in a file that a case runs or reads."""
    return _in_file(data, with_references)


def without_login(text: str) -> str:
    """Remove the placeholder of a hidden login, so that uv and git look for the user's own."""
    return text.replace(f"://{HIDDEN}@", "://")


def without_any_login(text: str) -> str:
    """Remove a hidden login, even one that refers to a variable."""
    return shapes.LOGIN.sub(lambda found: "://" if HIDDEN in found[1] else found[0], text)


def _in_file(data: bytes, hide: Callable[[str], str]) -> bytes:
    """Hide the secrets in a text file. A binary file changes only where it holds a known one."""
    if b"\0" not in data:
        text = data.decode("utf-8", "surrogateescape")
        if not re.search("[\udc80-\udcff]", text):
            return hide(text).encode("utf-8", "surrogateescape")
    for secret in known().secrets:
        for encoding in ("utf-8", "utf-16-le") if secret.kind is Kind.SECRET else ():
            raw = secret.value.encode(
                encoding, "replace" if "16" in encoding else "surrogateescape"
            )
            # The rest keeps its place.
            data = data.replace(raw, ("*" * len(raw)).encode(encoding)[: len(raw)])
    return data


def _referring(text: str, secrets: list[Secret]) -> str:
    present = {each.value: each for each in secrets if each.value in text}
    if not present:
        return text
    patterns = [
        rf"(?<![\w./-]){value}(?![\w/-]|\.\w)" if secret.kind is Kind.WORD else re.escape(value)
        for value, secret in present.items()
    ]
    # A reference matches first, so that nothing is hidden inside it.
    return re.sub(
        "|".join([REFERENCE.pattern, *patterns]),
        lambda found: found[0] if found[1] else reference(present[found[0]].name),
        text,
    )


def _without_fragments(text: str, secrets: list[Secret]) -> str:
    """Hide the start or the end of a secret, which is what pytest leaves of a long value."""
    for secret in secrets:
        value = secret.value
        if secret.kind is Kind.SECRET and len(value) > _SHORTEST_FRAGMENT:
            if value[:_SHORTEST_FRAGMENT] in text:
                text = _without_start(text, value, 1)
            if value[-_SHORTEST_FRAGMENT:] in text:
                text = _without_start(text[::-1], value[::-1], -1)[::-1]
    return text


def _without_start(text: str, value: str, direction: int) -> str:
    start = value[:_SHORTEST_FRAGMENT]
    first, *rest = text.split(start)
    pieces = [first]
    for after in rest:
        pairs = zip(value[len(start) :], after, strict=False)
        length = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        shared, after = start + after[:length], after[length:]
        is_cut = after[:1] in ("", "\n", "…") or after[:2] == ".."
        is_telling = is_cut and not is_harmless("", shared[::direction])
        pieces += [HIDDEN if is_telling else shared, after]
    return "".join(pieces)


def _scheme(login: re.Match[str]) -> str:
    return login.string[max(0, login.start() - 8) : login.start()]


def _shown_login(found: re.Match[str]) -> str:
    user, colon, password = found[1].partition(":")
    if not colon and shapes.NAMES_BEFORE_AT.search(_scheme(found)):
        return found[0]
    # A login that the shell can fill in again stays, since an index's address needs it.
    variable = REFERENCE.fullmatch(password if colon else user)
    if (
        variable
        and not is_made_up(variable[1])
        and (REFERENCE.fullmatch(user) or is_ordinary(user))
    ):
        return found[0]
    is_web = _scheme(found).endswith(("http", "https"))
    is_account = not colon and (user == "git" or (not is_web and is_ordinary(user)))
    return found[0] if is_account else f"://{HIDDEN}@"


def _kept_login(found: re.Match[str], hide: _Hide) -> str:
    user, colon, password = found[1].partition(":")
    is_a_name = shapes.NAMES_BEFORE_AT.search(_scheme(found)) or is_harmless("", user)
    if not is_a_name and not shapes.PLACEHOLDER.search(user):
        user = hide(user, "")
    if not is_trivial(password) and not shapes.PLACEHOLDER.search(password):
        password = hide(password, "")
    return f"://{user}{colon}{password}@"


def _without_shapes(text: str, hide: _Hide) -> str:
    def value_of(found: re.Match[str]) -> str:
        value, name = found["value"], variable_for(found.groupdict().get("name", ""))
        if name and (not is_secret_name(name) or is_one_word(value) or value[0] == "-"):
            return found[0]
        is_password = found[0].lower().partition("=")[0].endswith(("password", "secret"))
        if shapes.PLACEHOLDER.search(value) or is_harmless("PASSWORD" * is_password, value):
            return found[0]
        return found[0].removesuffix(value) + hide(value, name)

    if "--" in text:
        text = shapes.FLAG.sub(value_of, text)
    if "://" in text:
        text = shapes.QUERY_SECRET.sub(value_of, text)
    if "Bearer " in text or "uthorization" in text:
        text = shapes.HEADER.sub(value_of, text)
    return shapes.TOKEN.sub(lambda m: hide(m[0], "") if shapes.is_token(m) else m[0], text)
