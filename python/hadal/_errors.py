"""Whose fault a failure is, and how far a result can be trusted."""


class Error(Exception):
    """The base of Hadal's exceptions."""


class ProgramFault(Error):
    """The program is at fault: an illegal instruction, an index out of bounds, a deadlock, or a finding."""


class InputError(Error, ValueError):
    """A file, an array or an argument cannot be used."""


class NotModelled(Error, NotImplementedError):
    """The program uses something that Hadal does not model."""


class Unconfirmed(UserWarning):
    """A run rested on instructions or fields that no program from AWS's compiler has confirmed."""
