"""Compiles kernels with numba, and keeps track of the time that this takes."""

import contextlib
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core import event

__all__ = ["cached_kernel", "data_pointers", "prefetch"]

_intrinsic: Any = numba.extending.intrinsic
_Function = TypeVar("_Function", bound=Callable[..., Any])


def cached_kernel(**options: Any) -> Callable[[_Function], _Function]:
    """As `numba.njit`. The kernel runs without the GIL, and is kept on disk wherever that is possible."""

    def decorate(function: _Function) -> Any:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        with contextlib.suppress(RuntimeError):  # Neither the package nor the user's cache can be written.
            dispatcher.enable_caching()
        return dispatcher

    return decorate


def data_pointers(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments of a numba intrinsic, with each array replaced by the address of its data."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, numba.types.Array)
        else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


class CompileWatch(event.TimingListener):
    def __init__(self, at_first_compile: Callable[[], None] | None = None) -> None:
        super().__init__()
        self._at_first_compile = at_first_compile

    def watching(self) -> contextlib.AbstractContextManager[Any]:
        return event.install_listener("numba:compile", self)

    def clock(self) -> float:
        """In seconds. It leaves out the time spent compiling."""
        return time.perf_counter() - (self.duration if self.done else 0.0)

    def on_start(self, started: event.Event) -> None:
        if self._at_first_compile is not None:
            self._at_first_compile()
        self._at_first_compile = None
        super().on_start(started)


@_intrinsic
def prefetch(typing: Any, array: Any, index: Any, offset: Any) -> Any:
    """In a kernel, `prefetch(array, index, offset)` asks the cache for that byte of the array's element."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start, place, within = data_pointers(context, builder, signature, values)
        element = builder.bitcast(builder.gep(start, [place]), ir.IntType(8).as_pointer())
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [element.type, word, word, word])
        for_reading, into_level_2, as_data = word(0), word(2), word(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [element.type], kind)
        builder.call(function, [builder.gep(element, [within]), for_reading, into_level_2, as_data])

    return numba.void(array, numba.int64, numba.int64), generate
