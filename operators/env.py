"""One call's settings, as its operator's functions see them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..ctx import Resource


class Env:
    """What an operator's functions get besides arrays.

    `scalar` and `kwargs` are the number and the keywords of the call. `is_train` is the value that
    was given to `record`, and `need_grad` says whether the call is being recorded. `resource` has a
    `Resource` for each request. `saved` is a dict that a forward call shares with its backward.
    """

    scalar: Any
    kwargs: Mapping[str, Any]
    is_train: bool
    need_grad: bool
    saved: dict[Any, Any]
    resource: tuple[Resource, ...]

    def __repr__(self) -> str:
        return f"<Env scalar={self.scalar!r}, kwargs={dict(self.kwargs)}, is_train={self.is_train}>"


def make_env(scalar: Any, kwargs: Mapping[str, Any], is_train: bool, need_grad: bool) -> Env:
    env = Env.__new__(Env)
    env.scalar, env.kwargs, env.is_train, env.need_grad = scalar, kwargs, is_train, need_grad
    env.saved, env.resource = {}, ()
    return env
