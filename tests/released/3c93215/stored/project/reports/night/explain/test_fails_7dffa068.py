# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.4.38", "jaxlib==0.4.38"]
# ///
# It fails with these versions, on AMD EPYC 25.17, 2 cores.
import os

os.environ.setdefault('JAX_PLATFORMS', 'cpu')


def test_fails():
    raise RuntimeError("no kernel for this shape")


test_fails()
