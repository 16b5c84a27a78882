"""Judges a variable. No list of secret names is complete, so a value must show it is harmless."""

import os
import re
from itertools import pairwise

from bisector.hiding.shapes import LOGIN, QUERY_SECRET, RANDOM_WORD, has_token

# Hiding a shorter value wherever it occurs would garble versions and ordinary words.
SHORTEST_SECRET = 6
_SHORTEST_UNNAMED = 8  # where the name gives no hint

_SECRET_NAME = re.compile(
    r"(?i)(?:^|_)(?:TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(?:API|ACCESS|PRIVATE)_?KEY)(?:_|$)"
    r"|(?:TOKEN|SECRET|PASS(?:WORD|WD|CODE)|PHRASE|APIKEY|SSHPASS|PW)_?\d*$"
    r"|_(?:KEY|PASS|PWD?|PAT|PIN|AUTH|CREDS|COOKIE|SALT|DSN|WEBHOOK)_?\d*$"
)
# These say where a secret is or how it is used, or belong to a tokenizer or a table.
_ABOUT_A_SECRET = re.compile(
    r"(?i)_(?:FILE|PATH|DIR|URL|URI|HOST|ENDPOINT|TYPE|NAME|LIMIT|LENGTH|SIZE|COUNT|TTL)$"
    r"|(?:^|_)(?:[BE]OS|PAD|UNK|MASK|SEP|CLS|STOP|PER|NO)_TOKEN"
    r"|(?:^|_)(?:SORT|CACHE|PRIMARY|PARTITION|TEXT|LABEL|INPUT|OUTPUT)_KEY$"
)
_PERHAPS_SECRET_NAME = re.compile(
    r"(?i)TOKEN(?!IZ|S)|SECRET|PASS|PWD|CRED|AUTH|COOKIE|SESSION|PRIVATE|WEBHOOK|SALT|KEY(?:_|$)"
    r"|(?:^|_)(?:PW|PAT|DSN)$"
)
_TUNING_NAME = re.compile(
    r"(?:G?OMP|KMP|MKL|OPENBLAS|BLIS|NUMEXPR|NUMBA|NPY|(?:ONE)?DNNL?|MALLOC|GLIBC|LD|NCCL|RCCL|GLOO"
    r"|UCX|OMPI|FI|CUDA|CUBLAS|CUDNN|NVIDIA|HSA|HIP|ROCR?M?|MIOPEN|(?:PY)?TORCH[A-Z]*|ATEN|TRITON"
    r"|TF(?!_VAR)|XLA|JAX|MXNET|DGL|LC)_\w+|PYTHON[A-Z]+|(?:C|CXX|CPP|LD|F|NVCC_?|MAKE|RUST)FLAGS"
    r"|CMAKE_ARGS|\w+_VISIBLE_DEVICES"
)
# These describe the machine or the terminal, and are part of paths and addresses.
_MACHINE_NAME = re.compile(
    r"PATH|HOME|(?:OLD)?PWD|USER|LOGNAME|HOSTNAME|LANG|TERM|LS_COLORS|PS[1-4]|(?i:no_proxy)"
    r"|BISECTOR_\w+_DIR|CONDA_DEFAULT_ENV|BASH_FUNC_.*"
)
_COMMIT_NAME = re.compile(r"(?i)(?:^|_)(?:SHA1?|COMMIT|REV|REVISION|REF)(?:_|$)")
_VERSION = re.compile(
    r"v?\d{1,8}(?:\.\d{1,8})+(?:[._+-]?[a-z\d]{1,10}){0,2}(?:[.+-][a-z\d]{1,10}){0,4}"
)
_SWITCH = re.compile(r"(?i)\d?|true|false|yes|no|on|off")
# One setting inside a value, as a connection string or a header has it.
_SECRET_SETTING = re.compile(
    r"(?i)(?:password|passwd|pwd|secret|token|api.?key)[\"']?\s*[=:]|bearer |PRIVATE KEY"
)
# Such as 4096, eth0, avx512f, INFO or ThreadedEnginePerDevice.
_WORD = re.compile(
    r"\d{1,19}|\d{1,4}[a-zA-Z]{1,3}|[a-z]{1,3}\d{1,3}[a-z]"
    r"|(?:[a-z]{1,15}|[A-Z]{1,15}|[a-z]{0,10}(?:[A-Z][a-z]{2,12}){1,6})\d{0,4}"
)
# People make a password of a word and a number, or of a phrase. A model or a type has its size.
_MADE_UP = re.compile(
    r"[A-Za-z][a-z]{4,}(?!(?:16|18|19|32|34|50|64|101|121|128|152|256|512)$)\d{2,}"
    r"|[A-Za-z]+(?: [A-Za-z]+){2,}"
)
_ONLY_IN_PASSWORDS = re.compile(r"[!#$^&`]")
# What often follows each letter in English and in code. Random letters seldom keep to it.
_FOLLOWERS = dict(
    each.split(":")
    for each in [
        "a:bcdfgiklmnprstuvwxy",
        "b:aceijlorsuy",
        "c:acehiklmorstu",
        "d:adeilorstu",
        "e:abcdefgiklmnopqrstvwxy",
        "f:aefilorstu",
        "g:aeghilnorsu",
        "h:aeiortu",
        "i:abcdefglmnoprstvxz",
        "j:aosu",
        "k:aeils",
        "l:acdeilopstuy",
        "m:abdeimopsu",
        "n:acdefgiklnopstuvy",
        "o:abcdfgiklmnoprstuvw",
        "p:adehiloprstuy",
        "q:u",
        "r:acdefgiklmnoprstuvy",
        "s:acefghiklmnopqstuy",
        "t:acdefhilmnoprstuwy",
        "u:abcdefgilmnoprst",
        "v:aeio",
        "w:aehinors",
        "x:aceipt",
        "y:einpst",
        "z:aeio",
    ]
)
# Stand-ins for a password, which code also uses as words, and the words of the results' format.
_COMMON_WORDS = re.compile(
    r"(?i)(?:my|test|your|no)?[_-]?(?:password|passwd|secret|token|(?:(?:api|secret)[_-]?)?key)"
    r"|postgres|changeme|example|default|testing|enabled|disabled|required|username|anonymous"
    r"|x-oauth-basic|python|pytest|latest|system|docker|package|variable|commit|config|broken"
)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def may_be_secret_name(name: str) -> bool:
    return bool(_PERHAPS_SECRET_NAME.search(name))


def is_ordinary(text: str) -> bool:
    """Say whether a text is made of words and numbers, as people write them."""
    words = re.findall(r"[^\W_]+", text)
    if not all(_WORD.fullmatch(word) or not word.isascii() for word in words):
        return False
    if re.fullmatch(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{8,}", text):
        return False
    pairs = [
        pair for run in re.findall("[A-Z]?[a-z]+|[A-Z]+", text) for pair in pairwise(run.lower())
    ]
    rare = sum(second not in _FOLLOWERS[first] for first, second in pairs)
    # Several words may hold abbreviations.
    return rare <= max(1, len(pairs) // (5 if len(words) > 1 else 9))


def looks_random(text: str) -> bool:
    """Say whether a text has a long stretch that no person would write."""
    stretches = re.findall(r"[A-Za-z0-9]{8,}", text)
    return bool(RANDOM_WORD.fullmatch(text) or stretches) and not is_ordinary(text)


def is_one_word(value: str) -> bool:
    """Say whether a value may also occur as a plain word or number, where it gives nothing away."""
    is_word = len(value) < 16 and re.fullmatch(r"\w+", value) and not _MADE_UP.fullmatch(value)
    return bool(is_word) and is_ordinary(value)


def is_trivial(value: str) -> bool:
    """Say whether a value is no secret even in the place of a password."""
    return len(value.strip()) < SHORTEST_SECRET or bool(_COMMON_WORDS.fullmatch(value))


def is_harmless(name: str, value: str) -> bool:
    """Say whether a variable's value may be shown."""
    if is_trivial(value) or _is_a_place(value):
        return True
    if is_secret_name(name) or _holds_a_credential(value):
        return False
    if len(value) < _SHORTEST_UNNAMED and not _PERHAPS_SECRET_NAME.search(name):
        return True
    if _TUNING_NAME.fullmatch(name) or _MACHINE_NAME.fullmatch(name) or _VERSION.fullmatch(value):
        return True
    if _COMMIT_NAME.search(name) and re.fullmatch(r"[0-9a-f]{7,64}", value):
        return True
    is_made_up = _ONLY_IN_PASSWORDS.search(value) or _MADE_UP.fullmatch(value)
    return is_ordinary(value) and not is_made_up


def looks_secret(name: str, value: str) -> bool:
    """Say whether a case should get a variable only if the user asks for that."""
    if _PERHAPS_SECRET_NAME.search(name) and not _SWITCH.fullmatch(value):
        return True
    if is_secret_name(name) or _holds_a_credential(value):
        return True
    # A path may have any name, as long as it leads somewhere here.
    places = [part for part in value.split(os.pathsep) if part]
    if all(os.path.isabs(p) and os.path.dirname(p) != os.sep for p in places) and any(
        os.path.exists(os.path.dirname(place)) for place in places
    ):
        return False
    return not all(map(_WORD.fullmatch, re.findall(r"[^\W_]{8,}", value)))


def _holds_a_credential(value: str) -> bool:
    shapes = LOGIN, QUERY_SECRET, _SECRET_SETTING
    return any(shape.search(value) for shape in shapes) or has_token(value)


def _is_a_place(value: str) -> bool:
    """Say whether a value lists paths that exist, or that lead from one by ordinary names."""
    if os.path.exists(os.path.expanduser(value) if value[:2] == "~/" else value):
        return True
    places = [part for part in value.removeprefix("file://").split(os.pathsep) if part]
    if not places or not all(map(os.path.isabs, places)):
        return False
    if len(places) > 1:
        return any(map(os.path.exists, places))
    parent = places[0]
    while not os.path.exists(parent):
        parent = os.path.dirname(parent)
    return bool(parent.strip(os.sep)) and is_ordinary(places[0][len(parent) :])
