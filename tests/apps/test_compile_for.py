"""`--compile-for`. To try the real plugin, set HARNESS_TEST_CUDA_PYTHON to a Python with it."""

import os

import pytest

PROGRAMS = """
    import contextlib, jax, jax.numpy as jnp
    def test_fits(): assert jax.jit(lambda x: x @ x)(jnp.ones((8, 8)))[0, 0] == 8
    def test_wrong_on_the_cpu(): assert jnp.ones(3).sum() == 4
    def test_never_lowered(): jnp.no_such_function()
    def test_too_large():
        with contextlib.suppress(Exception):
            jax.jit(lambda x: jnp.outer(x, x)).lower(jnp.ones(200_000)).compile()
"""


def test_a_stack_without_the_plugin_is_refused(project):
    project.write("checks/test_a.py", "def test_a(): pass")
    done = project.harness("run", "checks", "--compile-for", "h100")
    assert done.code == 2 and "needs the CUDA plugin" in done.err


@pytest.mark.skipif("HARNESS_TEST_CUDA_PYTHON" not in os.environ, reason="the plugin is 5 GB")
def test_a_program_that_does_not_fit_the_card_fails(real):
    real.write("checks/test_a.py", PROGRAMS)
    options = ("--compile-for", "h100", "--stack", os.environ["HARNESS_TEST_CUDA_PYTHON"])
    done = real.run("checks", *options)
    assert done.run.counts() == {"passed": 2, "failed": 2} and "149.0 GiB, of 79.1" in done.out
    done = real.run("checks", "-k", "fits", *options)
    assert done.code == 0 and "COMPILED" in done.out and "not checked: any value" in done.out
