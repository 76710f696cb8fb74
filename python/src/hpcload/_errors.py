"""The exceptions that Python has no name for. The rest are OSError, ValueError and MemoryError."""


class Error(RuntimeError):
    """The loader cannot go on."""


class DataError(Error):
    """A sample, an archive or a saved state is damaged, does not fit, or has an unknown format."""


class DeviceError(Error):
    """There is no GPU, or its driver failed."""
