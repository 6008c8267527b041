"""Whose fault a failure is."""


class Error(Exception):
    """The base of Hadal's exceptions."""


class ProgramFault(Error):
    """The program is at fault: an illegal instruction, an index out of bounds, or a deadlock."""


class InputError(Error, ValueError):
    """A file, an array or an argument cannot be used."""


class NotModelled(Error, NotImplementedError):
    """The program uses something that Hadal does not model."""
