"""Remove the logins that a case wrote into folders that outlive its trial."""

import fcntl
import os
import re
import stat
import time

from .processes import listing, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NAMES = r"(?i)\.?(?:token|stored_tokens|credentials?|netrc|cookies|session|kaggle)(?:\.json)?\Z"
_LOGIN_BYTES = 16 * 1024  # of a file that only its name or a token's shape gives away
_SEARCHED_BYTES = 4 * 2**20  # of a file that is searched for the user's own secrets


class Logins:
    """Watches the kept folders of one trial.

    Trials share a folder, and one must not lose its login while it runs. So each holds a shared
    lock, and the last to leave clears the folder.
    """

    def __init__(self, request: "dict[str, Any]") -> None:
        self._secrets: list[bytes] = request["secrets"]
        self._shapes: bytes = request["token_shapes"]
        self._began = time.time() - 1  # a file's clock is coarse
        self._locks: dict[str, int] = {}
        self._own: list[str] = []

    def watch_shared(self, folder: str) -> None:
        self._locks[folder] = lock = os.open(folder, os.O_RDONLY)
        _lock(lock, fcntl.LOCK_SH)

    def watch_own(self, folder: str) -> None:
        self._own.append(folder)

    def remove(self) -> None:
        for folder in self._own:
            self._clear(folder, self._began)
        for folder, lock in self._locks.items():
            _lock(lock, fcntl.LOCK_UN)
            if listing(folder) and _lock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
                self._clear_shared(folder)
            os.close(lock)
        self._locks = {}

    def _clear_shared(self, folder: str) -> None:
        """Clear what was written since the last time, which a file beside the folder marks."""
        mark = folder + ".cleared"
        self._clear(folder, os.path.getmtime(mark) - 1 if os.path.exists(mark) else 0)
        try:
            with open(mark, "wb") as file:
                file.write(b"\n")
        except OSError:
            pass

    def _clear(self, folder: str, since: float) -> None:
        for parent, _, names in os.walk(folder):
            for name in names:
                path = os.path.join(parent, name)
                try:
                    status = os.lstat(path)
                    is_new = stat.S_ISREG(status.st_mode) and status.st_ctime >= since
                    if is_new and self._is_login(path, status.st_size):
                        os.unlink(path)
                except OSError:
                    pass

    def _is_login(self, path: str, size: int) -> bool:
        is_small = size <= _LOGIN_BYTES
        if is_small and re.match(_NAMES, os.path.basename(path)):
            return True
        if not is_small and (size > _SEARCHED_BYTES or not self._secrets):
            return False
        content = read(path)
        if any(secret in content for secret in self._secrets):
            return True
        return is_small and bool(re.search(self._shapes, content))


def _lock(descriptor: int, mode: int) -> bool:
    """Return False if another trial holds the lock. A file system without locks has none."""
    try:
        fcntl.flock(descriptor, mode)
    except BlockingIOError:
        return False
    except OSError:
        pass
    return True
