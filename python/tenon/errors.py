"""Failures, by who can put them right."""


class Error(Exception):
    """Every failure that Tenon reports."""


class CheckFailedError(Error):
    """Tenon caught itself giving a wrong result, or breaking one of its own rules."""


class BadInputError(Error, ValueError):
    """A model, engine file, option or array is not valid."""


class UnavailableError(Error):
    """This machine cannot do it: no GPU, no compiler, too little memory."""
