"""How a script starts that needs only JAX and NumPy."""

DEVICES = "--xla_force_host_platform_device_count=4"

IMPORTS = "import jax\nimport jax.numpy as jnp\nimport numpy as np\nfrom jax import lax\n"
VIRTUAL = f"""import os

os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " {DEVICES}"

"""
