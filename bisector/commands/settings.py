"""Reads what `--good-args`, `--good-config` and their pairs give."""

import os
from dataclasses import replace
from pathlib import Path

from bisector.bisection.question import Question
from bisector.bisection.settings.arguments import paired, split_words
from bisector.bisection.settings.config import Configs
from bisector.bisection.settings.config_files import MOST_BYTES, ConfigFile, read_config
from bisector.bisection.settings.secrets import note_arguments, note_config
from bisector.commands.requests import BisectRequest
from bisector.errors import UsageError
from bisector.paths import read_limited


def with_arguments_and_configs(question: Question, request: BisectRequest) -> Question:
    if request.symptom == "broken" and request.good_env is None:
        raise UsageError(
            "--symptom broken only installs, so no argument or configuration can be its cause. "
            "Leave it out, or compare two environments with --good-env."
        )
    return replace(
        question,
        good_args=_words(request.good_args, "--good-args"),
        bad_args=_words(request.bad_args, "--bad-args"),
        configs=_configs(request.good_config, request.bad_config),
    )


def _words(text: str | None, flag: str) -> tuple[str, ...] | None:
    if text is None:
        return None
    words = split_words(text, flag)
    note_arguments(paired([], words)[1])
    return tuple(words)


def _configs(good: str | None, bad: str | None) -> Configs | None:
    if good is None and bad is None:
        return None
    if good is None or bad is None:
        raise UsageError("--good-config and --bad-config go together. Give both.")
    if not os.path.isfile(os.path.expanduser(bad)):
        raise UsageError(f"--bad-config: there is no file {bad}. Give the one that the case reads.")
    return Configs(_config(good), _config(bad))


def _config(typed: str) -> ConfigFile:
    path = Path(os.path.expanduser(typed))
    if ":" in typed and not os.path.exists(path):
        from bisector.commands.ends import at_revision

        path, read = at_revision(typed)
        content = (read(path) or "").encode()
    else:
        content = read_limited(path, typed, MOST_BYTES)
    config = read_config(typed, path, content)
    note_config(config.tree)
    return config
