"""Turns a test function into plain Python, if it needs only jax, NumPy and its own modules."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

_INSTALLED_WITH_JAX = {"jax", "jaxlib", "numpy", "scipy", "ml_dtypes", "opt_einsum"}
# With these, a script would depend on files that it does not hold.
_NOT_ALONE = {"subprocess", "runpy", "importlib", "pathlib", "__file__", "open", "load", "loadtxt"}

_SECONDS = {"compile_seconds": "times[0] - min(times)", "first_call_seconds": "times[0]"}
_BENCHMARK = """
def {name}(function, *args, **kwargs):
    import time

    import jax

    times, deadline = [], time.perf_counter() + 0.5
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        result = jax.block_until_ready(function(*args, **kwargs))
        times.append(time.perf_counter() - start)
    seconds = {seconds}
    print(seconds, "seconds")
    assert seconds <= globals().get("LIMIT", seconds), f"it takes {{seconds:.3g}} s"
    return result


{name}.throughput = lambda *_: None
{name}.pedantic = lambda function, args=(), kwargs={{}}, **_: {name}(function, *args, **kwargs)
"""
_MODULES = """
import sys
import tempfile

sys.path.insert(0, tempfile.mkdtemp())
for name, text in MODULES.items():
    os.makedirs(os.path.dirname(os.path.join(sys.path[0], name)), exist_ok=True)
    with open(os.path.join(sys.path[0], name), "w", encoding="utf-8") as file:
        file.write(text)
"""


class NotAloneError(Exception):
    """The test needs something that a script cannot hold."""


def standalone_test(
    file: Path,
    function: str,
    parameters: Mapping[str, str],
    imported: Sequence[str],
    field: str,
    withheld: Collection[str] = (),
) -> str:
    """The code that calls one test, after `import os`. `field` is what a benchmark is to measure.

    `imported` are the files of the project that it imported. Raises NotAloneError, also if it
    needs one of the files `withheld`.
    """
    text = file.read_text(encoding="utf-8-sig")
    body = ast.parse(text).body
    functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
    if function not in functions:
        raise NotAloneError
    setup = list(_arguments(functions[function], functions, parameters, field))
    call = f"{function}({', '.join(_names_of(functions[function]))})"
    lines, ending = text.splitlines(), "\n".join([*dict.fromkeys(setup), call])
    needed = _needed([_without_marks(node) for node in body], ast.parse(ending))
    modules = dict(_modules(needed, imported, set()))
    if any(private.endswith(f"/{name}") for private in withheld for name in modules):
        raise NotAloneError
    parts = [_source(node, lines) for node in needed]
    embedded = "".join(f"    {name!r}: {_quoted(code)},\n" for name, code in modules.items())
    start = f"\nMODULES = {{\n{embedded}}}{_MODULES}" if modules else ""
    return start + "\n".join(parts) + f"\n\n{ending}\n"


def _names_of(function: ast.FunctionDef) -> list[str]:
    arguments = function.args.args
    return [argument.arg for argument in arguments[: len(arguments) - len(function.args.defaults)]]


def _arguments(
    test: ast.FunctionDef,
    functions: Mapping[str, ast.FunctionDef],
    parameters: Mapping[str, str],
    field: str,
) -> Iterator[str]:
    """The statements that give each argument its value."""
    for name in _names_of(test):
        if name in ("benchmark", "jax_benchmark"):
            seconds = _SECONDS.get(field, "min(times)")
            yield _BENCHMARK.format(name=name, seconds=seconds)
        elif name in functions and functions[name] is not test:  # a fixture
            fixture = functions[name]
            yield from _arguments(fixture, functions, parameters, field)
            call = f"{name}({', '.join(_names_of(fixture))})"
            yields = any(isinstance(node, ast.Yield) for node in ast.walk(fixture))
            yield f"{name} = next({name}_fixture := {call})" if yields else f"{name} = {call}"
        elif name in parameters and _is_literal(parameters[name]):
            yield f"{name} = {parameters[name]}"
        else:
            raise NotAloneError


def _is_literal(text: str) -> bool:
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return False
    return True


def _without_marks(node: ast.stmt) -> ast.stmt:
    if isinstance(node, ast.FunctionDef):
        node.decorator_list = [d for d in node.decorator_list if "pytest" not in _used(d)]
    return node


def _needed(body: list[ast.stmt], ending: ast.AST) -> list[ast.stmt]:
    """The statements that `ending` depends on, and those that are there for their effects."""
    body = [n for n in body if isinstance(n, ast.Import | ast.ImportFrom) or not _is_pytests(n)]
    needed = [node for node in body if not _defined(node) or getattr(node, "decorator_list", None)]
    while True:
        names = _used(ending).union(*map(_used, needed))
        if not (more := [node for node in body if node not in needed and _defined(node) & names]):
            break
        needed += more
    if names & (_NOT_ALONE | {"pytest"}):
        raise NotAloneError
    return [node for node in body if node in needed]


def _is_pytests(node: ast.stmt) -> bool:
    """Whether it is for pytest or for `python FILE`, or is a docstring."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return True
    is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
    return not is_definition and bool(_used(node) & {"pytest", "__name__"})


def _defined(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names} - {"*"}
    stored = (n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return {name.id for name in stored} if isinstance(node, ast.Assign | ast.AnnAssign) else set()


def _used(node: ast.AST) -> set[str]:
    names = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
    return names | {n.attr for n in ast.walk(node) if isinstance(n, ast.Attribute)} & _NOT_ALONE


def _modules(
    nodes: Iterable[ast.AST], imported: Sequence[str], seen: set[str]
) -> Iterator[tuple[str, str]]:
    """The path and text of each of the project's modules that these statements import."""
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.ImportFrom) and node.level and not seen:
            raise NotAloneError
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        names += [node.module or ""] if isinstance(node, ast.ImportFrom) and not node.level else []
        for top in {name.partition(".")[0] for name in names} - _INSTALLED_WITH_JAX - seen:
            if top in sys.stdlib_module_names and top not in _NOT_ALONE:
                continue
            files = [f for f in imported if f"/{top}/" in f or f.endswith(f"/{top}.py")]
            if not files or not all(file.endswith(".py") for file in files):
                raise NotAloneError
            seen.add(top)
            for file in files:
                text = Path(file).read_text(encoding="utf-8-sig")
                start = file.rindex(f"/{top}.py" if f"/{top}/" not in file else f"/{top}/")
                yield file[start + 1 :], text
                yield from _modules([ast.parse(text)], imported, seen)


def _source(node: ast.stmt, lines: list[str]) -> str:
    text = "\n".join(lines[node.lineno - 1 : node.end_lineno])
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        return text if node.col_offset == 0 and ";" not in text else ast.unparse(node)
    decorators = "".join(f"@{ast.unparse(decorator)}\n" for decorator in node.decorator_list)
    return f"\n\n{decorators}{text}\n"


def _quoted(code: str) -> str:
    return f"r'''{code}\n'''" if "'''" not in code else repr(code)
