"""Every error that rise raises. Each also derives from the class that NumPy would raise."""


class RiseError(Exception):
    """The base of all errors."""


class RiseTypeError(RiseError, TypeError):
    """A value of the wrong type or kind."""


class RiseValueError(RiseError, ValueError):
    """A value of the right type that cannot be used."""


class ShapeError(RiseValueError):
    """Sizes that conflict, or that break a pattern's condition."""


class RiseOverflowError(RiseError, OverflowError):
    """A Python integer that does not fit the type it meets."""


class RiseIndexError(RiseError, IndexError):
    """An index out of range."""


class RiseBufferError(RiseError, BufferError):
    """An array that DLPack cannot carry as it was asked to."""


class LimitError(RiseValueError):
    """A program or text past a stated limit."""


class ParseError(RiseValueError):
    """Text that is not a term."""


class ScheduleError(RiseValueError):
    """A lowered term that the target cannot run."""


class StrategyError(RiseValueError):
    """A step of a strategy that does not apply."""


class RuleError(RiseValueError):
    """A rule or a primitive that is ill-formed, or that changes what a program means."""


class ToolchainError(RiseError, RuntimeError):
    """A missing compiler or library; the message says what to install."""


class DeviceError(RiseError, RuntimeError):
    """A failure on the GPU, or a fault that the emulator caught."""
