"""A program whose work is known in advance, as a script at each of several sizes."""

import itertools
from dataclasses import dataclass, replace

from ..choices import Choices
from ..program import Shape
from ..script import IMPORTS

LAST_DIGIT = 1
"""Of a seed of this generator. The other digits give a place in the order, and `without`."""

# Each keeps the shape of x, and its work is linear in the size of x, or n log n. `y` is the
# neighbouring array, `w` a number, and `m` a matrix as long as axis {short}.
ELEMENTWISE = {
    "multiply_add": "w * x + y / 2",
    "product": "w * x * (1 - y)",
    "tanh": "jnp.tanh(w * x)",
    "sin": "jnp.sin(x + y)",
    "where": "jnp.where(x > y, w * x, y)",
}
STEPS = ELEMENTWISE | {
    "transpose": "x * y.T.reshape(x.shape)",
    "roll": "jnp.roll(x, 1, {axis})",
    "reverse": "jnp.flip(x, {axis}) + y",
    "mean": "x - x.mean({axis}, keepdims=True)",
    "softmax": "jax.nn.softmax(x, {axis})",
    "cumsum": "jnp.cumsum(x, {axis})",
    "sort": "jnp.sort(x, {axis})",
    "gather": "jnp.take(x, jnp.arange(x.shape[{axis}]) * 7 % x.shape[{axis}], {axis})",
    "scatter": "x.at[jnp.arange(len(x)) * 7 % len(x)].add(y)",
    "update": "lax.dynamic_update_slice_in_dim(x, y[:1], w.astype(int), 0)",
    "contraction": "jnp.tensordot(m, x, (1, {short})).reshape(x.shape)",
    "double_contraction": (
        "jnp.tensordot(jnp.tensordot(m, m, 0), x, ((1, 3), ({short}, {other}))).reshape(x.shape)"
    ),
}
LOOPS = {
    "": "return step(xs, w)",
    "carry": "return lax.fori_loop(0, {trips}, lambda _, xs: step(xs, w), xs)",
    "inputs": (
        "inputs = jnp.linspace(0, 1, {trips})\n    "
        "return lax.scan(lambda xs, u: (step(xs, w + u), None), xs, inputs)[0]"
    ),
    "outputs": "return lax.scan(lambda xs, _: (step(xs, w), xs[:1]), xs, None, {trips})[1]",
    "buffer": (
        "write = lambda n, s: (step(s[0], w), s[1].at[n].set(s[0][0]))\n    "
        "rows = jnp.zeros(({trips}, *xs[0].shape), w.dtype)\n    "
        "return lax.fori_loop(0, {trips}, write, (xs, rows))[1:]"
    ),
}
DOUBLINGS = {"length": 3, "trips": 3, "rank": 2}
"""For what grows, how often it doubles on the way to the full size."""
MAX_STEPS = 6
_FEATURES = MAX_STEPS + 3  # and the gradient, the loop and the further arrays

_ORDER = [
    (grows, loop, gradient)
    for grows, loops in (("trips", [*LOOPS][1:]), ("rank", [""] * 4), ("length", ["", "carry"]))
    for loop, gradient in itertools.product(loops, (False, True))
]
ROUND = len(_ORDER)


@dataclass(frozen=True)
class Workload:
    grows: str
    shape: Shape
    steps: tuple[tuple[str, int], ...]
    """Each one's name, and the seed of its axes."""
    loop: str
    trips: int
    arrays: int
    gradient: bool

    @property
    def outline(self) -> str:
        form, data = [], []
        if self.gradient:
            form.append("gradient")
        if self.loop:
            form.append(f"loop with {self.loop}")
        if self.arrays > 1:
            data.append("many arrays")
        if not self.shape:
            data.append("scalars")
        steps = " > ".join(name for name, _ in self.steps)
        return f"{', '.join(form) or 'jit'}: {steps}" + (f" ({', '.join(data)})" if data else "")

    def halved(self, times: int) -> "Workload":
        """At half the rank, it has as many elements."""
        if self.grows == "trips":
            return replace(self, trips=self.trips >> times)
        if self.grows == "rank":
            return replace(self, shape=(2 ** (1 << times),) * (len(self.shape) >> times))
        return replace(self, shape=tuple(n >> times if n > 8 else n for n in self.shape))

    def source(self) -> str:
        """Defines `f` and its `arguments`."""
        short = min((n for n in self.shape if n <= 64), default=1)
        lines = "".join(f"    x = {self._step(name, seed)}\n" for name, seed in self.steps)
        total = "lambda *a: sum((x * x).sum() for x in run(*a))"
        return f"""{IMPORTS}

def one(x, y, w, m):
{lines}    return x


def run(xs, w, m):
    step = lambda xs, w: [one(x, xs[n - 1], w, m) for n, x in enumerate(xs)]
    {LOOPS[self.loop].format(trips=self.trips)}


f = {f"jax.grad({total}, (0, 1, 2))" if self.gradient else "run"}
data = lambda *shape: jnp.asarray(np.float32(np.random.RandomState(0).uniform(0.1, 0.9, shape)))
arguments = [[data(*{self.shape}) for _ in range({self.arrays})], data(), data({short}, {short})]
"""

    def _step(self, name: str, seed: int) -> str:
        axes = Choices(seed).shuffled(range(len(self.shape))) or [0]
        short = [axis for axis in axes if self.shape and self.shape[axis] == min(self.shape)] or [0]
        return STEPS[name].format(axis=axes[0], short=short[0], other=short[-1])


def seed_of(place: int) -> int:
    return (place << _FEATURES) * 10 + LAST_DIGIT


def is_workload(seed: int) -> bool:
    return seed % 10 == LAST_DIGIT


def generate(seed: int) -> Workload:
    place, removed = divmod(seed // 10, 1 << _FEATURES)
    whole = _whole(place)
    steps = tuple(step for n, step in enumerate(whole.steps) if not removed >> n & 1)
    gradient, loop, arrays = (not removed >> MAX_STEPS + n & 1 for n in range(3))
    return replace(
        whole,
        steps=steps or whole.steps[:1],
        gradient=whole.gradient and gradient,
        loop=whole.loop if loop else ("carry" if whole.grows == "trips" else ""),
        arrays=whole.arrays if arrays else 1,
    )


def simpler(seed: int) -> list[int]:
    """The seeds of its program with something taken out: all steps but one, or any one thing."""
    place, removed = divmod(seed // 10, 1 << _FEATURES)
    steps = (1 << MAX_STEPS) - 1
    masks = [steps ^ 1 << n for n in range(MAX_STEPS) if not removed >> n & 1]
    masks += [1 << n for n in reversed(range(_FEATURES))]
    seeds = [seed_of(place) + 10 * (removed | mask) for mask in masks]
    unique = {generate(other): other for other in reversed(seeds)}
    return [
        other for other in seeds if unique[generate(other)] == other != unique.get(generate(seed))
    ]


def _whole(place: int) -> Workload:
    choose = Choices(place)
    grows, loop, gradient = _ORDER[place * 7 % ROUND]
    trips, arrays = 4, 1
    if grows == "trips":
        shape: Shape = choose.one_of([(), (), (4,), (8, 8)])
        arrays = choose.one_of([1, 1, 32] if not shape else [1, 1, 2])
        trips = 16_000 // (16 if arrays > 2 else 1)
    elif grows == "rank":
        shape = (2,) * 12
    else:
        shape = choose.one_of([(1 << 18,), (1 << 15, 8), (8, 1 << 15), (4, 1 << 14, 4)])
    names = [*(STEPS if shape else ELEMENTWISE)]
    short = [n for n in shape if n == min(shape) <= 8]
    names = [
        n for n in names if len(short) >= {"contraction": 1, "double_contraction": 2}.get(n, 0)
    ]
    # Real programs repeat a few operations, and so do the patterns that a compiler searches.
    liked = choose.shuffled(names)[: choose.between(1, 3)]
    count = choose.between(1, 2 if arrays > 2 else MAX_STEPS if grows == "rank" else 3)
    steps = tuple((choose.one_of(liked), choose.between(0, 1 << 20)) for _ in range(count))
    return Workload(grows, shape, steps, loop, trips, arrays, gradient)
