"""Tries every public name, rightly and wrongly, and prints what it returned and raised as JSON.

This runs in a process of its own, since it replaces the default engine and registers operators.
Without a GPU, it uses the model of CuPy.
"""

import asyncio
import concurrent.futures
import ctypes
import gc
import json
import numbers
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from operator import attrgetter, methodcaller
from types import ModuleType

import numpy as np

import depengine as de
from depengine import operators as ops
from tests.gpu.backends import backend, has_gpu
from tests.support import TIMEOUT, Boom, boom, held, nothing, started

RANDOM_DEVICES = ["cpu", "gpu"] if has_gpu() else ["cpu"]  # The model has no random numbers.
cupy = backend().cupy
CPU, NAN, MISSING_GPU = de.DevMask.CPU, float("nan"), "gpu:99"
engine = None  # Each trial gets a new engine.

# The reference names a value by the first of these types that it has. Entries that are not
# classes are dropped below.
TYPES = {
    "None": type(None),
    **{name: getattr(de, name) for name in de.__all__},
    **{f"ops.{name}": getattr(ops, name) for name in ops.__all__},
    **{kind.__name__: kind for kind in (bool, int, str, type)},
    "ModuleType": ModuleType,
    "Number": numbers.Number,
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "cupy.ndarray": cupy.ndarray,
    "cupy.cuda.Stream": cupy.cuda.Stream,
    "cupy.random.Generator": cupy.random.Generator if "gpu" in RANDOM_DEVICES else None,
    "numpy.random.Generator": np.random.Generator,
    "concurrent.futures.Executor": concurrent.futures.Executor,
    "concurrent.futures.Future": concurrent.futures.Future,
}
TYPES = {name: kind for name, kind in TYPES.items() if isinstance(kind, type)}


def type_of(value):
    """Spell a value's type as the reference does. This enters or awaits the value if it can."""
    if isinstance(value, BaseException):
        return "BaseException"
    for name, kind in TYPES.items():
        if isinstance(value, kind):
            return name
    if isinstance(value, tuple):
        return f"tuple[{common_type_of(value)}, ...]"
    if isinstance(value, list):
        return f"list[{common_type_of(value)}]"
    if isinstance(value, dict):
        contents = f"[{common_type_of(value)}, {common_type_of(value.values())}]" if value else ""
        return f"dict{contents}"
    if isinstance(value, Awaitable):
        return f"Awaitable[{type_of(asyncio.run(value))}]"
    if isinstance(value, AbstractContextManager):
        with value as entered:
            return f"ContextManager[{type_of(entered)}]"
    for kind in (Mapping, Callable):
        if isinstance(value, kind):
            return kind.__name__
    return "Trace" if type(value).__name__ == "Trace" else "object"


def common_type_of(values):
    return " or ".join(sorted(set(map(type_of, values))))


# These functions put the engine into some state, and then make a call.


def in_op(fn, **options):
    return engine.push(fn, **options).result(TIMEOUT)


def in_async_op(fn):
    op, op_ctx = started(engine)
    try:
        return fn(op_ctx)
    finally:
        if not op.done():
            op_ctx.async_on_complete()


def inside(manager, fn, *args):
    with manager:
        return fn(*args)


def in_capture(fn, *args):
    return inside(engine.capture(), fn, *args)


def after_close(fn, *args):
    engine.close()
    return fn(*args)


def in_dropped_engine(fn):
    other, dropped = de.Engine(1), threading.Event()
    op = other.push(lambda op_ctx: dropped.wait(TIMEOUT) and fn())
    del other
    gc.collect()
    dropped.set()
    return op.result(TIMEOUT)


def on_both(fn, **options):
    return [partial(in_op, fn, ctx=ctx, **options) for ctx in ("cpu", "gpu")]


def failed(target, is_reported=False):
    op = engine.push(boom, writes=target)
    if is_reported:
        op.exception()
    return target


def done_op():
    return engine.push(lambda op_ctx: object())


def cancelled_op():
    var = engine.new_var()
    with held(engine, writes=var):
        op = engine.push(nothing, reads=var)
        op.cancel()
    return op


def captured_op():
    return in_capture(done_op)


def graph_of(push=done_op):
    with engine.capture() as graph:
        push()
    return graph


def while_held(wait):
    var = engine.new_var()
    with held(engine, writes=var) as op:
        return wait(var, op)


def wait_for_own_op(wait):
    var = engine.new_var()
    with held(engine, writes=var):
        op = engine.push(lambda op_ctx: wait(var, op), writes=var)
    return op.result(TIMEOUT)


def leave_group(push):
    with engine.group():
        push()


def enter_twice(group):
    inside(group, done_op)
    inside(group, done_op)


def cancel_in_group():
    with engine.group() as group:
        return group.cancel()


def resource(request, fn, ctx="cpu"):
    return in_op(lambda op_ctx: fn(op_ctx.requested[0]), requests=request, ctx=ctx)


def second_stream(op_ctx):
    with op_ctx.get_gpu_aux_stream() as aux:
        return aux.get_stream()


def kernel(result=0):
    return de.Kernel(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda args: result))


def cancelled_computation():
    with engine.group() as group:
        group.cancel()
        return de.dask_get({"x": (object,)}, "x")


async def async_function(op_ctx):
    pass


# These functions make tensors and operators.


def matrix(ctx="cpu"):
    return ops.tensor(np.ones((2, 2)), ctx)


def data_on(ctx):
    tensor = matrix(ctx)
    return in_op(lambda op_ctx: tensor.data, reads=tensor, ctx=ctx)


def with_grad():
    tensor = matrix()
    tensor.attach_grad()
    return tensor


def recorded(operator=ops.exp):
    return inside(ops.record(), operator, with_grad())


def unary(x, env, out, req, run_ctx):
    ops.assign(out, req, x)


def unary_gradient(out_grad, env, in_grad, req, run_ctx):
    ops.assign(in_grad, req, out_grad)


def entry():
    ops.register("tried")
    ops.unregister("tried")
    return ops.register("tried")


def env_of(*scalar):
    seen = []
    operator = entry().set_enable_scalar(bool(scalar))
    operator.set_resource_request(de.ResourceRequest.RANDOM)
    operator.set_function(CPU, lambda x, env, out, req, run_ctx: seen.append(env))
    operator(matrix(), *scalar).numpy()
    return seen[0]


class Stateful(ops.CustomStatefulOp):
    def __init__(self, fn=nothing):
        self.fn = fn

    def forward(self, inputs, outputs, op_res):
        self.value = self.fn(op_res)


class TwoOutputs(Stateful):
    def infer_shape(self, shapes):
        return shapes * 2

    def backward(self, inputs, outputs, op_res):
        outputs[0][...] = inputs[0]


def in_forward(fn, ctx="cpu"):
    instance = Stateful.create(fn)
    instance(matrix(ctx)).numpy()
    return instance.value


def forward_on_both(fn):
    return [partial(in_forward, fn, ctx) for ctx in ("cpu", "gpu")]


def after_forward(symbol):
    executor = symbol.bind(x=matrix())
    executor.forward()
    return executor


ops.register_stateful("two", TwoOutputs)
X, RANDOM, SPACE = ops.sym.var("x"), de.ResourceRequest.RANDOM, de.ResourceRequest.TEMP_SPACE
EXP, TWO, ARGUMENT = ops.sym.exp(X), ops.sym.two(X), ops.Argument("k", int, default=object())


def calls(fn, *arguments):
    """Make a trial of `fn` for each argument."""
    return [partial(fn, argument) for argument in arguments]


def pushes(push):
    return [
        lambda: push(),
        lambda: push(reads=1),
        lambda: push(ctx="nowhere"),
        lambda: push(ctx=MISSING_GPU),
        lambda: after_close(push),
        lambda: push(reads=de.Engine().new_var()),
        lambda: push(reads=captured_op()),
    ]


def waits(wait):
    """`wait` takes a variable, the op that writes it, and a timeout."""
    return [
        *[partial(while_held, partial(wait, timeout=bad)) for bad in (0, "1", NAN)],
        lambda: wait_for_own_op(wait),
        lambda: in_capture(lambda: wait(engine.new_var(), done_op())),
    ]


def target_waits(wait):
    return [
        *waits(lambda var, op, timeout=None: wait(var, timeout=timeout)),
        lambda: wait(engine.new_var()),
        lambda: wait(1),
        lambda: wait(de.Engine().new_var()),
        lambda: wait(failed(engine.new_var())),
        lambda: wait(failed(engine.new_var(), is_reported=True)),
    ]


def op_waits(method):
    return [
        *waits(lambda var, op, timeout=None: method(op, timeout)),
        lambda: method(done_op()),
        lambda: method(engine.push(boom)),
        lambda: method(cancelled_op()),
    ]


def launches(make):
    return [
        lambda: make().launch(),
        lambda: make().launch(unknown=1),
        lambda: make().launch(times=-1),
        lambda: in_capture(make().launch),
        lambda: after_close(make().launch),
    ]


def clears(clear):
    return [lambda: clear(), lambda: clear(1), lambda: after_close(clear, engine.new_var())]


def on_engine(method):
    return lambda *args, **kwargs: getattr(engine, method)(*args, **kwargs)


def on_entry(method):
    return lambda *args: getattr(entry(), method)(*args)


def members(owner, make, *names):
    """Make a trial of each attribute, and of each method that is named with ``()``."""
    getters = {
        name.removesuffix("()"): methodcaller(name[:-2]) if "(" in name else attrgetter(name)
        for name in names
    }
    makers = make if isinstance(make, list) else [make]
    return {
        f"{owner}.{name}": [lambda get=get, make=make: get(make()) for make in makers]
        for name, get in getters.items()
    }


def operator_calls(name, make_arguments):
    operator = getattr(ops, name)
    return [
        lambda: operator(*make_arguments()),
        lambda: operator(),
        lambda: operator(*make_arguments(), out=ops.zeros(7)),
        lambda: after_close(operator, *make_arguments()),
    ]


OPERANDS = {
    "add subtract multiply divide matmul": lambda: (matrix(), matrix()),
    "negative exp log sqrt tanh relu sigmoid sum mean transpose dropout": lambda: (matrix(),),
    "smooth_l1": lambda: (matrix(), 1.0),
    "softmax_cross_entropy": lambda: (matrix(), ops.tensor([0, 1])),
    "zeros ones uniform normal": lambda: (2,),
}

# Each public name needs a trial for every type that its row in the reference gives.
TRIALS = {
    "task": [lambda: de.task(), *calls(de.task, nothing, 1), lambda: de.task(boom, writes="z")],
    "Task.__call__": [
        lambda: de.task(nothing)(1),
        lambda: de.task(divmod, returns=2)(1, 1),
        lambda: de.task(nothing)(),
        lambda: de.task(nothing).options(ctx=MISSING_GPU)(1),
        lambda: after_close(de.task(nothing), 1),
    ],
    "Task.options": [
        lambda: de.task(nothing).options(ctx=1, priority="1", prop=1, requests=1),
        lambda: de.task(nothing).options(name=1),
    ],
    "wait": target_waits(de.wait),
    "clear_failure": clears(de.clear_failure),
    "copy": calls(partial(de.copy, np.ones(2)), np.ones(2), np.ones(3), 1),
    "current_engine": [de.current_engine, lambda: in_dropped_engine(de.current_engine)],
    "set_default_engine": [lambda: de.set_default_engine(engine), lambda: de.set_default_engine(1)],
    "current_op": [de.current_op, lambda: in_op(lambda op_ctx: de.current_op())],
    "Engine": calls(de.Engine, 1, "1", 0),
    **members(
        "Engine",
        lambda: engine,
        *["activate()", "closed", "describe()", "stats()", "executor()", "cancel_pending()"],
        "capacity()",
    ),
    "Engine.close": [
        lambda: engine.close(),
        lambda: (engine.push(boom), engine.close()),
        lambda: in_op(lambda op_ctx: engine.close()),
    ],
    "Engine.seed": [*calls(on_engine("seed"), 1, "1", -1), lambda: in_capture(engine.seed, 1)],
    "Engine.push": [*pushes(partial(on_engine("push"), nothing)), lambda: engine.push(boom)],
    "Engine.push_async": [
        *pushes(partial(on_engine("push_async"), methodcaller("async_on_complete"))),
        lambda: engine.push_async(async_function),
    ],
    "Engine.bulk": calls(on_engine("bulk"), 2, "2", -1),
    "Engine.clear_failure": clears(on_engine("clear_failure")),
    "Engine.wait_for_var": target_waits(on_engine("wait_for_var")),
    "Engine.wait_to_write": target_waits(on_engine("wait_to_write")),
    "Engine.wait_for_all": [
        *waits(lambda var, op, timeout=None: engine.wait_for_all(timeout)),
        lambda: engine.wait_for_all(),
        lambda: (engine.push(boom), engine.wait_for_all()),
    ],
    "Engine.fence": [
        lambda: engine.fence(),
        lambda: engine.fence(1),
        lambda: engine.fence(de.Engine().new_var()),
        lambda: in_capture(engine.fence),
    ],
    "Engine.new_var": calls(on_engine("new_var"), "name", 1),
    "Engine.delete_var": [
        lambda: engine.delete_var(engine.new_var()),
        lambda: engine.delete_var(np.ones(1)),
        lambda: [engine.delete_var(var) for var in [engine.new_var()] * 2],
    ],
    **members("Var", calls(on_engine("new_var"), "name", None), "name", "version"),
    "Op.result": op_waits(de.Op.result),
    "Op.exception": op_waits(de.Op.exception),
    **members("Op", done_op, "done()", "state", "name"),
    **members("Op", [done_op, captured_op], "cancel()", "as_future()"),
    "Op.add_done_callback": [
        *calls(lambda fn: done_op().add_done_callback(fn), nothing, 1),
        lambda: captured_op().add_done_callback(nothing),
    ],
    "OpContext.async_on_complete": [
        lambda: in_async_op(methodcaller("async_on_complete")),
        lambda: in_async_op(methodcaller("async_on_complete", 1)),
        lambda: in_async_op(methodcaller("async_on_complete", stream=cupy.cuda.Stream())),
        lambda: in_async_op(lambda op_ctx: [op_ctx.async_on_complete() for _ in range(2)]),
        lambda: in_op(methodcaller("async_on_complete")),
    ],
    "OpContext.on_cancel": calls(lambda fn: in_op(methodcaller("on_cancel", fn)), object, 1),
    "OpContext.input_error": [
        lambda: in_op(attrgetter("input_error")),
        lambda: in_op(attrgetter("input_error"), reads=failed(engine.new_var()), no_skip=True),
    ],
    **{
        f"OpContext.{name}": on_both(attrgetter(name), requests=RANDOM)
        for name in ("cancel_requested", "is_train", "need_grad", "requested", "run_ctx")
    },
    "OpContext.get_stream": on_both(methodcaller("get_stream")),
    "OpContext.get_gpu_aux_stream": on_both(methodcaller("get_gpu_aux_stream")),
    "Resource.get_random": [
        *calls(partial(resource, RANDOM, methodcaller("get_random")), *RANDOM_DEVICES),
        lambda: resource(SPACE, methodcaller("get_random")),
        lambda: resource(RANDOM, lambda resource: resource).get_random(),
    ],
    "Resource.get_space": [
        *calls(partial(resource, SPACE, methodcaller("get_space", 1)), "cpu", "gpu"),
        *calls(lambda shape: resource(SPACE, methodcaller("get_space", shape)), "1", -1),
        lambda: resource(RANDOM, methodcaller("get_space", 1)),
        lambda: resource(SPACE, lambda resource: resource).get_space(1),
    ],
    "Engine.group": [
        lambda: engine.group(),
        lambda: enter_twice(engine.group()),
        lambda: leave_group(partial(engine.push, boom)),
    ],
    "Group.cancel": [cancel_in_group, lambda: engine.group().cancel()],
    "Engine.capture": [
        lambda: engine.capture(),
        lambda: in_capture(graph_of),
        lambda: de.task(graph_of)().result(),
    ],
    "param": calls(lambda name: de.param(name, 1), "rate", 1, "times", "not a name"),
    "Graph.launch": launches(graph_of),
    "Graph.compile": [
        lambda: graph_of().compile(),
        lambda: graph_of(partial(engine.push, async_function)).compile(),
    ],
    "CompiledGraph.launch": launches(lambda: graph_of().compile()),
    "CompiledGraph.describe": [lambda: graph_of().compile().describe()],
    "Kernel": [kernel, *calls(de.Kernel, "name", 0)],
    "Kernel.__call__": [
        *calls(kernel(), 1.0, "1", 2**64, np.zeros(2, "f8,i1")["f0"]),
        kernel(result=1),
    ],
    "Engine.trace": calls(on_engine("trace"), "trace.json", 1, "."),
    "span": calls(de.span, "name", 1),
    "mark": calls(de.mark, "name", 1),
    "counter": calls(partial(de.counter, "name"), 1, "1"),
    "dask_get": [
        *calls(partial(de.dask_get, {"x": (object,), "fails": (boom, None)}), "x", "fails", "y"),
        lambda: de.dask_get(1, "x"),
        lambda: de.dask_get({"x": (abs, "y"), "y": (abs, "x")}, "x"),
        lambda: in_capture(de.dask_get, {"x": 1}, "x"),
        cancelled_computation,
    ],
    **{
        name: calls(attrgetter(name)(de), 0, "0", -1)
        for name in ("cpu", "gpu", "cpu_pinned", "Context.cpu", "Context.gpu")
    },
    "current_context": [de.current_context],
    "num_gpus": [de.num_gpus],
    "empty": calls(lambda ctx: de.empty(1, ctx=ctx), "cpu", "gpu", 1, "nowhere", MISSING_GPU),
    "Context": calls(partial(de.Context, de.DeviceType.CPU), 0, "0", -1),
    "Context.parse": calls(de.Context.parse, "cpu", 1, "nowhere"),
    **members("Context", de.cpu, "device_type", "device_id", "dev_mask"),
    **members("Context", de.cpu, "get_device_type()", "get_device_id()"),
    **members(
        "RunContext",
        on_both(attrgetter("run_ctx")),
        *["ctx", "xp", "stream", "aux_stream", "is_bulk"],
        *["get_ctx()", "get_stream()", "get_gpu_aux_stream()"],
    ),
    "SyncedGPUAuxStream.get_stream": [
        *on_both(second_stream),
        lambda: in_op(lambda op_ctx: op_ctx.get_gpu_aux_stream().get_stream()),
    ],
    "ops.tensor": [*calls(ops.tensor, [1], ["1"]), *calls(matrix, "nowhere", MISSING_GPU)],
    **members("ops.Tensor", matrix, "shape", "dtype", "ctx"),
    "ops.Tensor.data": calls(data_on, "cpu", "gpu"),
    "ops.Tensor.numpy": [
        lambda: matrix("gpu").numpy(),
        lambda: failed(matrix()).numpy(),
        lambda: in_capture(matrix().numpy),
    ],
    "ops.Tensor.to": calls(lambda ctx: matrix().to(ctx), "cpu", 1, "nowhere", MISSING_GPU),
    "ops.record": [ops.record],
    "ops.Tensor.attach_grad": [
        *calls(lambda req: matrix().attach_grad(req), "add", "other"),
        lambda: ops.tensor([1]).attach_grad(),
        lambda: after_close(matrix().attach_grad),
    ],
    "ops.Tensor.grad": [
        lambda: matrix().grad,
        lambda: with_grad().grad,
        lambda: setattr(with_grad(), "grad", matrix()),
    ],
    "ops.Tensor.backward": [
        *calls(lambda out_grad: recorded().backward(out_grad), None, 1),
        lambda: recorded().backward(ops.zeros(7)),
        lambda: matrix().backward(),
        lambda: after_close(recorded().backward),
        lambda: recorded(Stateful.create()).backward(),
        lambda: recorded(entry().set_function(CPU, unary)).backward(),
    ],
    "ops.sym": [lambda: ops.sym, lambda: ops.sym.unknown],
    "ops.sym.var": calls(ops.sym.var, "x", 1),
    "ops.Symbol.infer_shape": [
        *calls(methodcaller("infer_shape", x=(2, 3)), EXP, TWO, TWO[2], X @ X),
        EXP.infer_shape,
    ],
    "ops.Symbol.bind": [lambda: EXP.bind(x=matrix()), lambda: EXP.bind(x=1), EXP.bind],
    "ops.Executor.forward": [
        *calls(lambda symbol: symbol.bind(x=matrix()).forward(), EXP, TWO, TWO[2]),
        lambda: after_close(EXP.bind(x=matrix()).forward),
    ],
    "ops.Executor.backward": [
        *calls(lambda symbol: after_forward(symbol).backward(), EXP, TWO),
        lambda: after_forward(EXP).backward(1),
        lambda: after_forward(EXP).backward(ops.zeros(7)),
        lambda: EXP.bind(x=matrix()).backward(),
    ],
    **{
        f"ops.{name}": operator_calls(name, make_arguments)
        for names, make_arguments in OPERANDS.items()
        for name in names.split()
    },
    "ops.define": calls(lambda name: ops.define(name, np.sin), "tried", 1, "two"),
    "ops.register": calls(ops.register, "tried", 1, "two"),
    "ops.register_stateful": calls(partial(ops.register_stateful, cls=Stateful), "new", 1, "exp"),
    "ops.get": calls(ops.get, "exp", "two", "unknown"),
    "ops.unregister": [lambda: ops.unregister(entry().name), lambda: ops.unregister("unknown")],
    "ops.load_library": calls(ops.load_library, "json", 1, "missing.py"),
    "ops.check_gradient": [
        *calls(partial(ops.check_gradient, ops.exp), np.ones(1), np.ones(1, int)),
        lambda: ops.check_gradient(ops.define("tried", np.sin), np.ones(1)),
        lambda: ops.check_gradient(ops.define("tried", np.sin, np.multiply), np.ones(1)),
    ],
    "ops.assign": calls(partial(ops.assign, np.ones(2), ops.OpReq.WRITE), 1, np.ones(3)),
    "ops.SimpleOpRegEntry.__call__": [
        *calls(lambda ctx: entry().set_function(CPU, unary)(matrix(ctx)), "cpu", "gpu"),
        lambda: entry().set_function(CPU, unary)(1),
    ],
    "ops.SimpleOpRegEntry.name": [lambda: entry().name],
    **{
        f"ops.SimpleOpRegEntry.{name}": [
            *calls(partial(on_entry(name), CPU), fn, 1),
            partial(on_entry(name), CPU, fn, ops.Inplace.LHS_OUT),
        ]
        for name, fn in {"set_function": unary, "set_gradient": unary_gradient}.items()
    },
    **{
        f"ops.SimpleOpRegEntry.{name}": calls(on_entry(name), *arguments)
        for name, arguments in {
            "set_shape_function": [nothing, 1],
            "set_dtype_function": [nothing, 1],
            "add_arguments": [[ARGUMENT], [ops.Argument("out", int)], 1],
            "set_resource_request": [RANDOM, 1],
            "set_symbol_op_name": ["other", "exp"],
            "describe": ["text"],
        }.items()
    },
    "ops.SimpleOpRegEntry.set_enable_scalar": calls(
        lambda kwargs: entry().set_enable_kwargs(kwargs).set_enable_scalar(True), False, True
    ),
    "ops.SimpleOpRegEntry.set_enable_kwargs": calls(
        lambda scalar: entry().set_enable_scalar(scalar).set_enable_kwargs(True), False, True
    ),
    "ops.Argument": [lambda: ARGUMENT],
    **members("ops.Argument", lambda: ARGUMENT, "name", "description", "default"),
    **members("ops.Argument", calls(partial(ops.Argument, "k"), int, (int, str)), "type"),
    **members("ops.Env", [env_of, partial(env_of, 0.5)], "scalar", "kwargs", "resource"),
    **members("ops.Env", env_of, "is_train", "need_grad", "saved"),
    "ops.CustomStatefulOp.create": [Stateful.create, ops.CustomStatefulOp.create],
    "ops.CustomStatefulOp.__call__": [
        *calls(lambda kind: kind.create()(matrix()), Stateful, TwoOutputs),
        lambda: Stateful.create()(1),
    ],
    "ops.CustomStatefulOp.forward": [
        lambda: ops.CustomStatefulOp.forward(Stateful(), [], [], None)
    ],
    "ops.CustomStatefulOp.backward": calls(
        methodcaller("backward", [1], [np.ones(1)], None), Stateful(), TwoOutputs()
    ),
    "ops.CustomStatefulOp.infer_shape": [lambda: Stateful().infer_shape([(2,)])],
    "ops.CustomStatefulOp.infer_dtype": [lambda: Stateful().infer_dtype([np.dtype(float)])],
    **members("ops.CustomStatefulOp", Stateful, "close()", "was_created()", "ignore_warn"),
    **{
        f"ops.OpResource.{name}": [
            trial for size in (1, "1", -1) for trial in forward_on_both(methodcaller(name, size))
        ]
        for name in ("alloc_cpu", "alloc_gpu")
    },
    "ops.OpResource.get_cuda_stream": forward_on_both(methodcaller("get_cuda_stream")),
    "ops.OpResource.get_random": [
        *calls(partial(in_forward, methodcaller("get_random")), *RANDOM_DEVICES),
        lambda: in_forward(lambda op_res: op_res).get_random(),
    ],
    "ops.OpResource.op_ctx": forward_on_both(attrgetter("op_ctx")),
    "ops.OpResource.saved": forward_on_both(attrgetter("saved")),
    "__version__": [lambda: de.__version__],
    "COMPILED": [lambda: de.COMPILED],
}


def outcomes_of(trials):
    """Run the trials of one name, and collect the types that they return and raise."""
    global engine
    returns, raises = set(), set()
    for trial in trials:
        engine = de.Engine(mode="serial")
        try:
            with engine.activate():
                returns.add(type_of(trial()))
        except Exception as error:
            raises.add("the op's own" if isinstance(error, Boom) else type(error).__name__)
        with suppress(Exception):  # Some trials leave a failure unreported.
            engine.close()
    return {"returns": sorted(returns), "raises": sorted(raises)}


if __name__ == "__main__":
    print(json.dumps({name: outcomes_of(trials) for name, trials in TRIALS.items()}))
