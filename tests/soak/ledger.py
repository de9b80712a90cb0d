"""Keeps one round's accounts: the failures that were raised and reported, and what has run."""

import contextlib
import itertools
import logging
import sys
import threading
from collections import Counter

import depengine as de
from tests.support import TIMEOUT, Boom


class Ledger(logging.Handler):
    """A failure counts as reported once a wait has raised it or the engine has logged it."""

    def __init__(self):
        super().__init__()
        self.raised, self.reported, self.surprises = set(), set(), []
        self.tally = Counter()
        self.is_traced = self.is_interrupt_dropped = False
        self._numbers, self._counting = itertools.count(), threading.Lock()

    @contextlib.contextmanager
    def listening(self):
        hook, sys.unraisablehook = sys.unraisablehook, self._note_unraisable
        logging.getLogger("depengine").addHandler(self)
        try:
            yield self
        finally:
            logging.getLogger("depengine").removeHandler(self)
            sys.unraisablehook = hook

    def _note_unraisable(self, unraisable):
        """Python drops a Ctrl-C that lands in a finaliser."""
        if unraisable.exc_type is KeyboardInterrupt:
            self.is_interrupt_dropped = True
        else:
            self.surprises.append(f"{unraisable.exc_value!r} in {unraisable.object!r}")

    def emit(self, record):
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, (Boom, de.DependencyError)):
            self.report(error)
        else:
            self.surprises.append(f"{record.getMessage()}: {error!r}")

    def count(self, feature, number=1):
        with self._counting:
            self.tally[feature] += number

    def fail(self):
        """Raise a failure that must be reported."""
        with self._counting:
            self.raised.add(text := f"failure {next(self._numbers)}")
        raise Boom(text)

    def report(self, error):
        """Note an error that a wait gave, or raise it if no program could have caused it."""
        if isinstance(error, Boom):
            self.reported.add(str(error))
        elif not isinstance(error, de.DependencyError):
            raise error

    @contextlib.contextmanager
    def reporting(self):
        try:
            yield
        except (Boom, de.DependencyError) as error:
            self.report(error)

    def has_failed(self, op):
        """Wait for an Op or a future."""
        if (error := op.exception(TIMEOUT)) is not None:
            self.report(error)
        return error is not None

    def check(self):
        assert not self.surprises, self.surprises
        assert self.raised <= self.reported, f"lost failures: {self.raised - self.reported}"
        assert self.reported <= self.raised, f"stray failures: {self.reported - self.raised}"
        self.count("failures", len(self.raised))
