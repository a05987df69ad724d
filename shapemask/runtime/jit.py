"""The numba options for every kernel in both packages."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, overload, register_jitable

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": _FAST_MATH,
    "no_cfunc_wrapper": True,
}


def _compile_function[Function: Callable[..., Any]](
    function: Function, **options: bool
) -> Function:
    jit: Any = partial(numba.njit, nogil=True, **_OPTIONS, **options)
    try:
        return jit(function, cache=True)
    except RuntimeError:  # no cache directory is writable
        return jit(function)


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on its first call, and cache the result on disk."""
    return _compile_function(function)


def jit_noalloc[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that allocates nothing, and so needs no reference counts.

    Counting references to each array of a named tuple costs more than a Gibbs step does.
    """
    return _compile_function(function, _nrt=False)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile one step of a kernel into its callers. It may not allocate or return an array.

    It gets no Python wrapper, which would double the compile time: from Python it runs uncompiled.
    """
    return register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function)


def prefetch_element(array: Any, index: int) -> None:
    """Hint that `array[index]` will soon be read. An index out of bounds is harmless."""


@overload(prefetch_element, inline="always")
def _overload_prefetch(array: Any, index: Any) -> Callable[..., None]:
    def call_intrinsic(array: Any, index: Any) -> None:
        _emit_prefetch(array, index)  # type: ignore[call-arg]

    return call_intrinsic


@intrinsic
def _emit_prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # read, keep in all caches, data
        function_type = ir.FunctionType(
            ir.VoidType(), [address.type, *(flag.type for flag in flags)]
        )
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(function, [address, *flags])
        return context.get_dummy_value()

    return numba.void(array, numba.intp), generate_code
