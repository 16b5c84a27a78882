"""Run repro cases across framework versions and containers, and bisect hangs and crashes."""

__version__ = "0.1.0"
__all__ = [
    "BisectResult",
    "InfrastructureError",
    "RunResult",
    "UpgradeResult",
    "UsageError",
    "WorkaroundResult",
    "bisect",
    "load",
    "run",
    "upgrade",
    "workaround",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bisector.api import (
        BisectResult,
        RunResult,
        UpgradeResult,
        WorkaroundResult,
        bisect,
        load,
        run,
        upgrade,
        workaround,
    )
    from bisector.errors import InfrastructureError, UsageError
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'bisector' has no attribute {name!r}")
        from bisector import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
