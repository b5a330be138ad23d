"""Data sets, file formats, and the LightningDataModules that pair them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mldr.datamodules.zero_shot import ExtractionOptions, ZeroShotDataModule

__all__ = ["ExtractionOptions", "ZeroShotDataModule"]


def __getattr__(name: str) -> Any:
    """Import Lightning only when it is needed: the readers do without."""
    if name in __all__:
        from mldr.datamodules import zero_shot

        return getattr(zero_shot, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
