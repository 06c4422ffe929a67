"""`jax.jit`, tuned for calls from the host and for sharded arrays."""

import functools
from collections.abc import Callable
from inspect import signature
from typing import Any

import jax
import numpy as np

from parzax._utils import cache
from parzax._utils.arrays import partition_leaves

_CPU_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
# Atomic additions round in the order in which threads arrive, and autotuning picks algorithms by
# their timing. Either would make a seeded result differ between runs.
_GPU_OPTIONS: dict[str, Any] = {"xla_gpu_deterministic_ops": True}
_SMALL_INPUT_SIZE = 8192  # up to this many values, full optimization gains hardly any speed


def is_eager() -> bool:
    """Return whether a call now would run, rather than join some transformation's trace.

    If a later JAX no longer says, the answer is False: callers then take their general path.
    """
    try:
        from jax.extend.core import find_top_trace

        return type(find_top_trace(())).__name__ == "EvalTrace"
    except (ImportError, AttributeError, TypeError):
        return False


def _make_cpu_options(one_core: bool, optimization_level: int | None) -> dict[str, Any]:
    options = dict(_CPU_OPTIONS)
    if optimization_level is not None:
        options["xla_backend_optimization_level"] = optimization_level
    if one_core:
        options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
    return options


def tuned_jit(
    *static: str, one_core: bool = False, optimization_level: int | None = None
) -> Callable[[Callable], Callable]:
    """`jax.jit` with compiler options, which XLA takes only for an outermost call.

    On a CPU, AVX-512 is allowed and the executables are kept between processes. On a GPU, the
    executables are deterministic.

    Args:
        static: The names of the static arguments.
        one_core: For a caller that keeps the CPU's cores busy with its own threads.
        optimization_level: LLVM's, on a CPU; by default XLA's own. Level 1 compiles faster, and
            runs as fast if the arrays are small. Level 0 saves another third of the compilation,
            and runs three to five times slower.
    """
    options = {"cpu": _make_cpu_options(one_core, optimization_level), "gpu": _GPU_OPTIONS}

    def decorate(function: Callable) -> Callable:
        plain = jax.jit(function, static_argnames=static)
        cached = cache.CachedFunction(function, static, options["cpu"])
        tuned = {
            backend: jax.jit(function, static_argnames=static, compiler_options=backend_options)
            for backend, backend_options in options.items()
        }

        @functools.wraps(function)
        def call_compiled(*args: Any, **keywords: Any) -> Any:
            backend = jax.default_backend()
            jitted = tuned.get(backend)
            if jitted is None or not is_eager():
                return plain(*args, **keywords)
            compiled = cached if cache.is_applicable((args, keywords)) else jitted
            try:
                return compiled(*args, **keywords)
            except jax.errors.JaxRuntimeError as error:
                if not any(name in str(error) for name in options[backend]):
                    raise
                tuned.clear()  # a later XLA has dropped an option
                return plain(*args, **keywords)

        return call_compiled

    return decorate


def sized_jit(sized: str, *static: str, one_core: bool = False) -> Callable[[Callable], Callable]:
    """`tuned_jit`, fully optimized only if the argument named `sized` is large."""

    def decorate(function: Callable) -> Callable:
        for_small = tuned_jit(*static, one_core=one_core, optimization_level=1)(function)
        for_large = tuned_jit(*static, one_core=one_core)(function)
        index = list(signature(function).parameters).index(sized)

        @functools.wraps(function)
        def call_compiled(*args: Any, **keywords: Any) -> Any:
            argument = args[index] if index < len(args) else keywords[sized]
            size = sum(map(np.size, jax.tree.leaves(argument)))
            compiled = for_small if size <= _SMALL_INPUT_SIZE else for_large
            return compiled(*args, **keywords)

        return call_compiled

    return decorate


def on_any_mesh[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Let XLA partition the work even if the arrays' mesh has explicit axes, as `make_mesh` gives.

    The result is then replicated on every device.
    """

    @functools.wraps(function)
    def call_with_auto_axes(*args: P.args, **keywords: P.kwargs) -> R:
        arrays, rebuild = partition_leaves(
            (args, keywords), lambda leaf: isinstance(leaf, jax.Array)
        )
        meshes = [jax.typeof(array).sharding.mesh for array in arrays.values()]
        explicit_meshes = [mesh for mesh in meshes if mesh.explicit_axes]
        if not explicit_meshes:
            return function(*args, **keywords)

        def call_with_arrays(arrays: dict) -> R:
            args, keywords = rebuild(arrays)
            return function(*args, **keywords)

        with jax.sharding.use_abstract_mesh(explicit_meshes[0]):
            return jax.jit(jax.sharding.auto_axes(call_with_arrays, out_sharding=jax.P()))(arrays)

    return call_with_auto_axes
