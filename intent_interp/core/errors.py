"""The errors this package raises on purpose. Each message names the cause and the fix."""


class IntentInterpError(Exception):
    """The base of every error below."""


class InputError(IntentInterpError, ValueError):
    """An argument, or a file of stimuli, cannot be used as given."""


class ModelError(IntentInterpError, RuntimeError):
    """A model cannot be loaded, or cannot do what was asked in its present state."""


class StorageError(IntentInterpError, OSError):
    """A result cannot be saved or reopened."""
