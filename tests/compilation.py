"""Compilation, not execution, takes most of the time of a test under `jit`."""

from functools import partial

import jax

# The same program, fused in the same way, but without the machine-code optimizer.
jit_unoptimized = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
