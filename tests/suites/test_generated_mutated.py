"""Mutated programs, and the process that runs them, on the real JAX."""

import contextlib
import itertools
import json
import lzma
import os
import textwrap
import time
from dataclasses import replace
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from suites.generated import device as devices
from suites.generated.choices import Choices
from suites.generated.findings import Finding, rerun, script_fails
from suites.generated.mutated import (
    costs,
    findings,
    graph,
    mutants,
    mutations,
    pieces,
    seeds,
    session,
)
from suites.generated.mutated.search import Mutator
from suites.generated.parts import Part, summary
from suites.generated.program import InvalidError
from suites.generated.store import Notes, SavedFindings
from suites.generated.trial import mishap
from tests.suites.test_generated_runs import PLANT

SPARED = '{"text": text,', '{"text": text.replace("@mutant", "@spared"),'
BITCAST = "stablehlo.bitcast_convert"
SECRET = np.float32([1234.5, 8.25, 977.125, 31.75])


def program_of(function, shape=(4, 4)):
    lowered = jax.jit(function).lower(np.ones(shape, "float32"))
    return graph.program_of(pieces.read(lowered.as_text()).steps)


def application(x):
    y = lax.fori_loop(0, 3, lambda _, y: jnp.tanh(y) * 0.4321, x + SECRET)
    return jnp.sort(y[1:], 0).max(1), jnp.cumsum(x, 1) + 98765


@pytest.fixture(scope="module")
def corpus():
    made = pieces.Corpus()
    made.add(jax.jit(application).lower(np.ones((4, 4), "float32")).as_text(), own=True)
    return made


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    (folder / "sitecustomize.py").write_text(textwrap.dedent(PLANT))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_PLATFORMS", "cpu")
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        started = devices.Device("cpu (cpu)")
    yield started
    started.close()


@pytest.mark.parametrize("mutation", dict.fromkeys(mutations.MUTATIONS))
def test_each_mutation_makes_other_valid_programs(corpus, mutation):
    changed = 0
    for choose in map(Choices, range(60)):
        piece = corpus.piece(choose)
        with contextlib.suppress(InvalidError):
            valid = mutants.verified(mutation(piece, choose, lambda c=choose: corpus.piece(c)))
            changed += bool(valid and graph.text_of(valid) != graph.text_of(piece))
    assert changed


def test_no_number_of_an_application_reaches_a_program():
    program = program_of(application)
    assert {step.fill for step in graph.walk(program)} <= {None, 0, 1, 3, pieces.TRIPS, -np.inf}
    assert SECRET.tobytes().hex() not in graph.text_of(program) and mutants.verified(program)


@pytest.mark.parametrize(
    ("got", "want", "moved", "wrong"),
    [
        (1.00001, 1.0, 1.0, False),
        (1.01, 1.0, 1.0001, True),
        (1.01, 1.0, 1.005, False),
        (np.nan, 1.0, 1.0, True),
        (2**30 + 1, 2**30, 2**30, True),
        (9, 1, 0, False),
    ],
)
def test_a_result_may_be_off_only_as_far_as_nudges_move_it(got, want, moved, wrong):
    dtype = "int32" if isinstance(want, int) else "float32"
    got, want, moved = ([np.array([value], dtype)] for value in (got, want, moved))
    assert bool(session.mismatch(got, want, [moved])) == wrong


def test_a_fault_is_shrunk_to_a_script_that_is_kept_and_passes_elsewhere(device, corpus, tmp_path):
    part = Part(1, Notes(tmp_path), print)
    functions = (lambda x: jnp.sin(x) + x.T, lambda x: jnp.tanh(jnp.tanh(x) * x).T)
    right, wrong = map(program_of, functions)
    Mutator(corpus, "").screen(device, [right, wrong, wrong], part, optimized=False)
    ((name, finding),) = part.notes.findings().items()
    assert (part.tally.judged, finding.kind) == (2, "wrong value in tanh > multiply")
    assert finding.detail.startswith("Your captures have each of its operations")
    SavedFindings(tmp_path / "saved").add(name, finding)
    assert rerun(device, SavedFindings(tmp_path / "saved").get(name)).identity == finding.identity
    assert not script_fails(device, finding.script.replace(*SPARED))


def test_a_step_that_is_refused_costs_its_batch_nothing_else(device, corpus, tmp_path):
    refused = mutations.converted(
        program_of(lambda x: lax.max(x, x.T)), {"f32": "complex<f32>"}, {}
    )
    part, right = Part(1, Notes(tmp_path), print), program_of(jnp.negative)
    Mutator(corpus, "").screen(device, [refused, right, refused], part, optimized=False)
    assert (part.tally.judged, part.tally.not_judged.total(), part.tally.failed) == (1, 1, {})


def test_an_operation_that_is_wrong_on_the_device_alone_differs_from_the_cpu(device):
    program = program_of(jnp.cos)
    assert device.call(session.examine, program).value.status == "right"
    # With several virtual devices, the first plays the GPU and the last is the CPU.
    assert device.call(session.examine, program, sharded=True).value.status == "wrong"


def test_the_sweep_gives_each_operation_each_constant_in_each_family_of_dtypes():
    corpus = pieces.Corpus()
    corpus.add(jax.jit(jnp.negative).lower(np.float32(1)).as_text())
    programs = itertools.islice(mutants.sweep(corpus, Choices(0)), 100)
    constants = [step for program in programs for step in program.steps if step.mutated]
    seen = {(graph.DTYPES[s.results[0].dtype].kind.replace("V", "f"), s.fill) for s in constants}
    assert seen == set(itertools.product("iufc", [*mutations.FILLS, *graph.PATTERNS]))


def test_the_programs_of_jaxs_tests_can_be_read():
    stored = json.loads(lzma.decompress(seeds.SHIPPED.read_bytes()))["modules"]
    programs = list(map(pieces.read, seeds.readable(stored[::50])))
    assert len(programs) == len(stored[::50]) > 15 and all(programs)


@pytest.mark.parametrize(
    ("cost", "amount", "reference", "too_high"),
    [
        ("memory", 2**30, 2**28, True),
        ("memory", 2**30, 2**29, False),
        ("memory", 2**24, 2**10, False),
        ("compile time", 4, 0.5, True),
        ("compile time", 1, 0.01, False),
    ],
)
def test_a_cost_is_too_high_by_both_ratio_and_amount(cost, amount, reference, too_high):
    assert (costs.exceeded({cost: amount}, {cost: reference}) == cost) == too_high
    assert costs.exceeded({cost: amount}, {}) is None


def test_memory_beyond_that_of_the_steps_is_shrunk_and_a_rise_is_confirmed(device, monkeypatch):
    program = program_of(lambda x: -jnp.exp(jnp.floor(x)))
    monkeypatch.setattr(mutants, "large", lambda *_: program)
    part = Part(0, SimpleNamespace(identities=dict, add=lambda *_, **__: None), print)
    dear = costs.search(device, None, "", part)
    assert [*part.tally.failed] == [
        "far more memory than its steps apart: mutated, large: floor > exponential"
    ]
    ((name, mutant),) = dear.items()
    assert not list(costs.risen(device, dear, costs.measure_on_old(device, dear)))
    cheap = {name: replace(mutant, costs={"memory": 128.0})}
    ((_, finding),) = costs.risen(device, dear, cheap)
    assert rerun(device, finding).kind == "far more memory than the old stack"
    assert not script_fails(device, finding.script.replace(*SPARED))


@pytest.mark.parametrize(
    ("operation", "dtype"),
    [(lax.pow, "i32"), (lax.add, "i1"), (lax.rem, "complex<f32>"), (lax.lt, "complex<f32>")],
)
def test_a_dtype_that_jax_refuses_for_an_operation_is_left_out(operation, dtype):
    program = program_of(lambda x: operation(x, x))
    assert mutants.verified(mutations.converted(program, {"f32": "f16"}, {}))
    assert not mutants.verified(mutations.converted(program, {"f32": dtype}, {}))


def test_a_bitcast_cannot_drop_an_axis_of_one():
    before, after = map(graph.value_of, ("tensor<3x1xf32>", "tensor<3xi32>"))
    assert not mutants.verified(graph.program_of((graph.Step(BITCAST, (before,), (after,)),)))
    before = graph.value_of("tensor<3x2xf16>")
    assert mutants.verified(graph.program_of((graph.Step(BITCAST, (before,), (after,)),)))


def test_nudges_allow_for_the_rounding_of_a_long_sum_in_a_loop():
    def loop(x):
        return lax.fori_loop(0, 1, lambda _, x: x * jnp.cos(jnp.cos(x).sum()), x)

    program = program_of(loop, shape=(2048,))
    stages, n = session._stages([program]), [v.size for v in program.results].index(2048)
    want, *moved = (session._stepwise([program], stages, 1, nudge)[0][n] for nudge in range(25))
    # As if the sum, of about 1,750, were off by 30 ulps.
    got = want * np.float32(1 + 30 * np.spacing(np.float32(1750)))
    assert not session.mismatch([got], [want], ([each] for each in moved))


def test_a_whole_number_divided_by_zero_is_not_compared():
    program = program_of(lambda x: lax.div(x.astype("int32"), (x * 0).astype("int32")))
    assert session.examine(program).status == "not compared"


def test_a_script_that_fails_in_another_way_loses_its_kind(device):
    found = rerun(device, Finding("wrong value in dot", "", "raise ValueError('no dot')"))
    assert found.kind == "error (ValueError: no dot)"


def test_seeds_that_are_absent_are_refused(device, tmp_path, monkeypatch):
    monkeypatch.setenv(seeds.VARIABLE, str(tmp_path / "none"))
    with pytest.raises(ValueError, match=r"HARNESS_SEARCH_SEEDS names .*none, which is absent"):
        seeds.gather(device, tmp_path, "", 1)


def test_a_hang_is_ended_and_the_next_program_runs(device, monkeypatch):
    device.run("")
    with monkeypatch.context() as patch:
        patch.setattr(devices, "HANG_SECONDS", 0.2)
        assert device.call(time.sleep, 1000).status == "hang"
    assert findings.attempt(device, program_of(jnp.sin)).verdict.status == "right"


def test_a_crash_comes_with_what_it_alone_wrote(device):
    device.run("import os; os.write(2, b'an earlier program')")
    reply = device.run("import os; os.write(2, b'Check failed: n (1 vs. 2)'); os.abort()")
    assert reply.output == "Check failed: n (1 vs. 2)"
    assert mishap(reply).symptom == "crash (Check failed: n)"


def test_a_process_on_another_device_is_refused(device, monkeypatch):
    device.refresh()
    monkeypatch.setattr(device, "_identity", "gpu (NVIDIA A100)")
    with pytest.raises(RuntimeError, match=r"found cpu \(cpu\), not gpu"):
        device.run("")


@pytest.mark.parametrize(
    ("function", "old", "new"),
    [
        (jnp.fft.fft, "i64: 4>", "i64: 5>"),
        (lambda x: x[jnp.arange(2)], "i64: 1, 4>", "i64: 0, 4>"),
    ],
)
def test_what_the_verifier_overlooks_is_invalid_too(function, old, new):
    program = program_of(function)
    steps = tuple(replace(s, attributes=s.attributes.replace(old, new)) for s in program.steps)
    assert mutants.verified(program) and not mutants.verified(replace(program, steps=steps))


def test_the_summary_counts_every_workers_programs_and_names_the_captures(tmp_path):
    for name in ("search-1", "enumerated-sharded-2", "passed-enumerated-1"):
        (tmp_path / f"{name}.json").write_text('{"programs": 700, "judged": 600, "seconds": 2.2}')
    assert summary(tmp_path, ["captures/fit"]) == (
        "The searches judged 1,200 of 1,400 programs in 4 s, with your captures/fit."
    )
