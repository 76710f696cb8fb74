"""A fast replacement for PyTorch's DataLoader. Start with `DataLoader` or `Loader`."""

from typing import TYPE_CHECKING, Any

from hpcload import transforms
from hpcload._dataset import Dataset
from hpcload._errors import DataError, DeviceError, Error, UnsupportedTransform
from hpcload._loader import Loader, Stats
from hpcload._native import version as _version
from hpcload._options import Field
from hpcload.transforms import CenterCrop, RandomResizedCrop, Resize

if TYPE_CHECKING:
    from hpcload._dataloader import DataLoader as DataLoader

__version__ = _version()

__all__ = [
    "CenterCrop",
    "DataError",
    "Dataset",
    "DeviceError",
    "Error",
    "Field",
    "Loader",
    "RandomResizedCrop",
    "Resize",
    "Stats",
    "UnsupportedTransform",
    "transforms",
]


def __getattr__(name: str) -> Any:
    """DataLoader is a subclass of torch's, so it is made only when it is asked for."""
    if name != "DataLoader":
        raise AttributeError(f"module 'hpcload' has no attribute {name!r}")
    try:
        import torch  # noqa: F401
    except ImportError:
        raise ImportError("hpcload.DataLoader needs PyTorch; hpcload.Loader does not") from None
    from hpcload._dataloader import DataLoader

    return DataLoader
