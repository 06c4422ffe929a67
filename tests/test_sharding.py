"""Each test runs this file as a script, since devices must be set up before JAX starts."""

import json
import os
import re
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
import reference
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from labelled_data import make_independent_folds
from numpy.testing import assert_allclose

from parzax import bayes_risk, families, kde, prototypes, training
from parzax._model_selection import CandidateSequence, Executor, search_portfolio

ROW_COUNT = 12_000
_rng = np.random.default_rng(0)
QUERIES = _rng.normal(size=(40, 6)).astype(np.float32)
DATA = _rng.normal(size=(ROW_COUNT, 6)).astype(np.float32)
LABELS = (DATA[:, 0] * DATA[:, 1] > 0).astype(np.int32)
START = prototypes.Prototypes(DATA[:4].reshape(2, 2, 6))


def compute_logpdf(data, labels):
    return kde.logpdf(QUERIES, data, 0.7)


def compute_gradient(data, labels):
    return jax.grad(lambda h: kde.logpdf(QUERIES[:, :2], data[:, :2], h).sum())(0.3)


def train_prototypes(data, labels):
    objective = training.Objective(prototypes.margins, 2)
    state, _ = training.fit(jax.random.key(0), objective, START, data, labels, steps=50)
    return state.params.centres


def shard_rows(mesh):
    sharding = NamedSharding(mesh, PartitionSpec("rows"))
    return [jax.make_array_from_callback(a.shape, sharding, a.__getitem__) for a in (DATA, LABELS)]


def assert_runs_without_gathering(function, expected):
    sharded = shard_rows(Mesh(jax.devices(), "rows"))
    program = jax.jit(function).lower(*sharded).compile()
    assert_allclose(program(*sharded), expected, 5e-4, 1e-4)
    text = program.as_text()
    for shape in re.findall(r"= \w+\[([\d,]+)\]\S* all-gather", text):
        assert np.prod([int(n) for n in shape.split(",")]) < ROW_COUNT / 4, shape
    assert not re.search(rf"\[({ROW_COUNT},6|6,{ROW_COUNT})\]", text)


def check_four_devices():
    jax.config.update("jax_num_cpu_devices", 4)
    gradient = reference.slope(
        lambda h: reference.logpdf(QUERIES[:, :2], DATA[:, :2], h).sum(), 0.3
    )
    assert_runs_without_gathering(compute_gradient, gradient)
    centres = jax.jit(train_prototypes)(DATA, LABELS)
    assert_runs_without_gathering(train_prototypes, centres)

    explicit_mesh = jax.make_mesh((4,), ("rows",))
    sharded = shard_rows(explicit_mesh)
    with jax.set_mesh(explicit_mesh):
        assert_allclose(compute_logpdf(*sharded), reference.logpdf(QUERIES, DATA, 0.7), 5e-4, 1e-4)
        assert_allclose(train_prototypes(*sharded), centres, 5e-4, 1e-4)


def estimate_risk(seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=300)
    x = rng.normal(size=(300, 4)) + y[:, None]
    result = bayes_risk(x, y)
    probabilities = result.model.probabilities(x[:3]).ravel()
    return np.array([result.risk, *result.interval, *probabilities, *search_one_sequence(x, y)])


def search_one_sequence(x, y):
    """With fewer sequences than processes, these share the folds. Return each candidate's loss."""
    shorter = families.Trees(rounds=10)
    sequence = CandidateSequence([shorter, families.Trees(rounds=20, base=shorter)])
    with Executor() as executor:
        search = search_portfolio(make_independent_folds(x, y), [sequence], executor)
    return [candidate.loss for candidate in search.candidates]


def check_two_processes(address, rank):
    jax.distributed.initialize(
        address,
        2,
        int(rank),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    with pytest.raises(ValueError, match="different tables"):
        estimate_risk(jax.process_index())
    assert_allclose(estimate_risk(), json.loads(os.environ["EXPECTED_RESULT"]), 1e-5)
    assert_runs_without_gathering(compute_logpdf, reference.logpdf(QUERIES, DATA, 0.7))


def run_scripts(*argument_lists, **variables):
    environment = os.environ | variables
    environment |= {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_backend_optimization_level=0"}
    processes = [
        subprocess.Popen([sys.executable, __file__, *arguments], env=environment)
        for arguments in argument_lists
    ]
    try:
        assert [process.wait(300) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


def test_four_devices_match_one_without_gathering_data():
    run_scripts([])


def test_two_processes_match_one():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with jax.default_device(jax.devices("cpu")[0]):
        expected = json.dumps(estimate_risk().tolist())
    run_scripts([address, "0"], [address, "1"], EXPECTED_RESULT=expected)


if __name__ == "__main__":
    if sys.argv[1:]:
        check_two_processes(*sys.argv[1:])
    else:
        check_four_devices()
