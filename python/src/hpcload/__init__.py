"""A fast replacement for PyTorch's DataLoader. Start with `Loader`."""

from hpcload import transforms
from hpcload._dataset import Dataset
from hpcload._errors import DataError, DeviceError, Error, UnsupportedTransform
from hpcload._loader import Loader, Stats
from hpcload._native import version as _version
from hpcload._options import Field
from hpcload.transforms import CenterCrop, RandomResizedCrop, Resize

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
