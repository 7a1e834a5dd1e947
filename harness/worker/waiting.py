"""Makes a function wait for the device, so that timing it times more than JAX's dispatch."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any, TypeVar, cast

import pytest

T = TypeVar("T")

MAX_HELD = 8
"""Past this many outputs in one call, the finished ones are let go, to free their memory."""
MAX_DEPTH = 3
"""How deep in nested objects arrays are looked for."""


@contextmanager
def waiting(fn: Callable[..., T]) -> Iterator[Callable[..., T]]:
    """Yield `fn`, made to wait for the arrays that it returns, and for those that it only computes.

    The first result decides how to wait, so that host code pays next to nothing on later calls.
    """
    outputs: list[Any] = []
    wait: Callable[[Any], object] | None = None
    first = True

    def call(*args: Any, **kwargs: Any) -> T:
        nonlocal first, wait
        result = fn(*args, **kwargs)
        if first:
            _refuse_if_lazy(result)
            first, wait = False, choose_wait(result)
        if wait:
            wait(result)
        if outputs:
            _block(outputs)
            outputs.clear()
        return result

    def choose_wait(result: object) -> Callable[[Any], object] | None:
        if (jax := sys.modules.get("jax")) is None:
            return None
        if (leaves := _leaves(result)) and all(isinstance(leaf, jax.Array) for leaf in leaves):
            watching.close()  # the result is all that there is to wait for
            return cast(Callable[[Any], object], jax.block_until_ready)
        if not watched and not watching.enter_context(_outputs_into(outputs)):
            return lambda _: _block(getattr(jax, "live_arrays", list)())
        return (lambda result: _block(_arrays_inside(result))) if _arrays_inside(result) else None

    with ExitStack() as watching:
        watched = watching.enter_context(_outputs_into(outputs))
        yield call


def _refuse_if_lazy(result: object) -> None:
    """Fail the test if the call only made an object that will do the work later."""
    if inspect.iscoroutine(result):
        result.close()
    elif not (
        inspect.isgenerator(result)
        or inspect.isasyncgen(result)
        or isinstance(result, map | filter)
    ):
        return
    pytest.fail(
        f"The benchmark returned a {type(result).__name__}, so only its creation would be timed. "
        "Time a function that runs it to its end, with `list` or `asyncio.run`.",
        pytrace=False,
    )


def arrays_in(result: object) -> list[Any]:
    """The JAX arrays among the leaves of a pytree."""
    return [leaf for leaf in _leaves(result) if isinstance(leaf, sys.modules["jax"].Array)]


def _leaves(result: object) -> list[Any]:
    try:
        return list(sys.modules["jax"].tree_util.tree_leaves(result))
    except (TypeError, ValueError):  # a dict whose keys cannot be sorted
        return []


def _arrays_inside(result: object, depth: int = MAX_DEPTH) -> list[Any]:
    """The arrays in a pytree, and in the attributes of any plain objects among its leaves."""
    found = []
    for leaf in _leaves(result):
        if isinstance(leaf, sys.modules["jax"].Array):
            found.append(leaf)
        elif depth and not isinstance(leaf, type | ModuleType):
            slots = [getattr(leaf, name, None) for name in getattr(leaf, "__slots__", ())]
            for value in (*getattr(leaf, "__dict__", {}).values(), *slots):
                found += _arrays_inside(value, depth - 1)
    return found


def _block(values: list[Any]) -> None:
    for value in values:
        for array in [value] if hasattr(value, "is_deleted") else arrays_in(value):
            if not array.is_deleted():  # as one is once it has been donated
                array.block_until_ready()


def _set_everywhere(setting: Any, value: object) -> None:
    setting.set_global(value)
    # Leaving `jax.debug_nans`, which JAX uses as it traces, hides that value from this thread.
    setting.set_local(value)


@contextmanager
def _outputs_into(outputs: list[Any]) -> Iterator[bool]:
    """Append the output of every compiled function that runs. Yields False if that cannot be done.

    JAX has no public way to wait for work whose result was dropped. So this uses the two private
    places where `jax_debug_nans` looks at outputs: the hook of jit's C++ path, and its Python path.
    """
    api: Any = sys.modules.get("jax._src.api")
    executor: Any = getattr(
        sys.modules.get("jax._src.interpreters.pxla"), "ExecuteReplicated", None
    )
    if hasattr(api, "_post_hook_state"):
        earlier = api._post_hook_state.value
        set_hook = functools.partial(_set_everywhere, api._post_hook_state)
    elif hasattr(getattr(api, "jax_jit", None), "global_state"):
        state = api.jax_jit.global_state()
        earlier, set_hook = state.post_hook, functools.partial(setattr, state, "post_hook")
    else:
        executor = None
    if executor is None:
        yield False
        return
    execute = executor.__call__

    def keep(output: Any) -> Any:
        if len(outputs) >= MAX_HELD:
            outputs[:] = [a for a in arrays_in(outputs) if not (a.is_deleted() or a.is_ready())]
        outputs.append(output)
        return output

    def hook(*call: Any) -> None:
        keep(call[-1])
        if earlier:
            earlier(*call)

    def after_tracing(*arguments: Any) -> Any:
        set_hook(hook)
        return keep(execute(*arguments))

    set_hook(hook)
    executor.__call__ = after_tracing
    try:
        yield True
    finally:
        set_hook(earlier)
        executor.__call__ = execute
