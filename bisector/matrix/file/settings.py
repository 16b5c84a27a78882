"""A case's settings, which are keys in a matrix and flags of `bisect`. Each is described here."""

from bisector.flags import Flag, Group


def _one(metavar: str, help: str) -> Flag:
    return Flag(Group.CASE, metavar, help)


def _many(metavar: str, help: str, *spelled: str) -> Flag:
    return Flag(Group.CASE, metavar, help, many=True, spelled=spelled)


CASE_FLAGS = {
    "project": _one("PATH", "Run in a copy of this working tree, with the project installed."),
    "files": _many("PATH", "A file or folder to copy into the trial's folder."),
    "data": _many("NAME=PATH", "Large, read-only data, by its name in the trial's folder."),
    "env": _many("NAME=VALUE", "A variable for the case; null unsets it."),
    "pass_env": _many("NAME|PATTERN", "Variables of the host that the case may see, such as HF_*."),
    "artifacts": _many("PATTERN", "Files to keep with the result."),
    "timeout": _one("TIME", "The wall limit for one trial."),
    "idle_timeout": _one("TIME", "This long without output is a hang."),
    "memory": _one("SIZE", "The limit on resident memory."),
    "repeat": _one(
        "N", "Trials for each cell; in a search, the fewest passes that rule a failure out."
    ),
    "network": _one("", "Give the case a network in its container."),
    "caches": _many(
        "FOLDER|off", "Another folder of HOME to keep between trials, or off to keep none."
    ),
    "gpus": _one("N", "How many GPUs a trial takes."),
    "share_gpu": _one("", "Let other such trials use the same GPU meanwhile."),
}
