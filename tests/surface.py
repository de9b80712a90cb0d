"""Every public name, as the reference spells it."""

import enum
import inspect
import types

import depengine as de
from depengine import operators as ops

MADE_BY_USERS = (de.Engine, de.Context, de.Kernel, ops.Argument)
# A compiled class gives no signature for its `__call__`.
CALLABLES = {
    de.Task: "(*args, **kwargs)",
    de.Kernel: "(*args)",
    ops.SimpleOpRegEntry: "(*args, **kwargs)",
    ops.CustomStatefulOp: "(*inputs)",
}


def call_of(fn):
    """Spell the signature without its types, which mypy checks."""
    signature = inspect.signature(fn)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    text = str(inspect.Signature(parameters)).replace("<class 'float'>", "float")
    for kind in (de.FnProperty, ops.Inplace, ops.Needs, ops.ScalarOrder):
        for member in kind:
            text = text.replace(repr(member), str(member))
    return text


def operands_of(spec):
    operands = [[], ["x"], ["a", "b"]][spec.arity] + ["scalar"] * (spec.scalar is not None)
    operands += ["/"] * bool(operands)
    for argument in spec.arguments.values():
        operands.append(f"{argument.name}={argument.default!r}".removesuffix("=<required>"))
    return f"({', '.join(operands)})"


def members_of(kind):
    names = {*dir(kind), *inspect.get_annotations(kind)}
    return {name: getattr(kind, name, None) for name in sorted(names) if name[0] != "_"}


def spell(name, thing):
    """Yields each spelling, with the object if that can have a docstring."""
    if isinstance(thing, ops.SimpleOpRegEntry):
        yield name + operands_of(thing._spec), thing
    elif inspect.isroutine(thing):
        yield name + call_of(thing), thing
    elif not isinstance(thing, type):
        is_property = isinstance(thing, (property, types.GetSetDescriptorType))
        yield name, thing if is_property and not name.startswith("ops.Env.") else None
    elif issubclass(thing, enum.Enum):
        yield f"{name}: {', '.join(thing.__members__)}", thing
    else:
        yield name + (call_of(thing) if thing in MADE_BY_USERS else ""), thing
        if not issubclass(thing, Exception):
            for member, value in members_of(thing).items():
                yield from spell(f"{name}.{member}", value)
        if thing in CALLABLES:
            yield f"{name}.__call__{CALLABLES[thing]}", None


def surface():
    named = {name: getattr(de, name) for name in [*de.__all__, "__version__"]}
    named |= {f"ops.{name}": getattr(ops, name) for name in ops.__all__}
    named["ops.sym.var"] = ops.sym.var
    return dict(pair for name, thing in named.items() for pair in spell(name, thing))
