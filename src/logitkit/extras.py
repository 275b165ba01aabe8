"""The libraries that only some features need."""

import importlib.util

from logitkit.errors import MissingExtraError


def require(extra: str, feature: str, *modules: str) -> None:
    """`feature` is the subject of the message."""
    if absent := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise MissingExtraError(
            f"{feature} needs {' and '.join(absent)}. Install with: pip install 'logitkit[{extra}]'"
        )
