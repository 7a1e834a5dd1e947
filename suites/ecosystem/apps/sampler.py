"""NumPyro: a hierarchical logistic regression, sampled with NUTS."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

GROUPS, FEATURES, ROWS = 6, 3, 600


def model(group: jax.Array, features: jax.Array, outcome: jax.Array) -> None:
    scale = numpyro.sample("scale", dist.HalfCauchy(1.0))
    offsets = numpyro.sample("offsets", dist.Normal(0.0, 1.0).expand([GROUPS]))
    weights = numpyro.sample("weights", dist.StudentT(4.0, 0.0, 1.0).expand([FEATURES]))
    logits = scale * offsets[group] + features @ weights
    numpyro.sample("outcome", dist.Bernoulli(logits=logits), obs=outcome)


random = np.random.default_rng(1)
group = random.integers(0, GROUPS, ROWS)
features = random.normal(size=(ROWS, FEATURES)).astype(np.float32)
logits = features @ [1.0, -0.5, 0.2] + random.normal(size=GROUPS)[group]
outcome = (random.logistic(size=ROWS) < logits).astype(np.int32)
chain = MCMC(NUTS(model), num_warmup=100, num_samples=100, progress_bar=False)
chain.run(jax.random.key(1), group, features, outcome)
print("weights", chain.get_samples()["weights"].mean(0))
