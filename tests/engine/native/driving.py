"""Runs native calls as a compiled graph's executor does."""

import ctypes

from depengine.engine.native.calls import NativeCalls, kernel_error
from depengine.engine.params import ParamSet

PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


class Step:
    """One step in a graph of its own. `writes` has the positions of the marked arguments."""

    def __init__(self, fn, *args, writes=(), **keywords):
        self.values = (*args, *keywords.values())
        self.params = ParamSet()
        self.params.add(self.values)
        self.calls = NativeCalls(self.params.by_name)
        writable = tuple(index in writes for index in range(len(self.values)))
        self.call = self.calls.add(fn, self.values, tuple(keywords), writable)
        self.__name__ = fn.__name__

    def run(self, **given):
        assert not isinstance(self.call, str), self.call
        values = self.params.values(given)
        self.calls.check_params(values)
        self.calls.set_params(values)
        if result := run(self.call):
            raise kernel_error(self, result)


def run(call):
    function, args = call
    try:
        return PROTOTYPE(function)(args)
    except SystemError as error:  # ctypes does not expect the function to set an exception.
        raise error.__cause__ from None
