"""The exceptions that Python has no name for. The rest are OSError, ValueError and MemoryError."""


class Error(RuntimeError):
    """The loader cannot go on."""


class DataError(Error):
    """A sample, an archive or a saved state is damaged, does not fit, or has an unknown format."""


class DeviceError(Error):
    """There is no GPU, or its driver failed."""


class UnsupportedTransform(TypeError):
    """A transform cannot be run natively with the result that it gives in Python."""

    def __init__(self, transform: object, reason: str) -> None:
        super().__init__(transform, reason)
        self.transform = transform
        self.reason = reason

    def __str__(self) -> str:
        named = self.transform if hasattr(self.transform, "__qualname__") else type(self.transform)
        name = f"{getattr(named, '__module__', '')}.{getattr(named, '__qualname__', '')}"
        return f"hpcload cannot run the transform {name}: {self.reason}"
