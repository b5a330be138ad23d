"""Transductive multi-view embedding and label propagation (Fu et al., ECCV 2014)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mldr.multiview.settings import Settings

if TYPE_CHECKING:
    from mldr.multiview.cca import fit_cca
    from mldr.multiview.predict import tmv_blp

__all__ = ["Settings", "fit_cca", "tmv_blp"]

_HOMES = {"fit_cca": "mldr.multiview.cca", "tmv_blp": "mldr.multiview.predict"}


def __getattr__(name: str) -> Any:
    """Import torch only when it is needed, which keeps `mldr multiview --help` quick."""
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
