"""Edits StableHLO modules: nudges their values, cuts their loops, and takes out their callbacks.

Each function changes a module in place, and must be called within `editing`.
"""

import contextlib
import itertools
import math
import random
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .modules import main_function, module_and_options, operations_of, text_of, walk

# For each type: its width, and how many of its last bits are all alike in a value that is taken
# to be exact, such as a counter, a half, an infinity or the largest number.
_FLOATS = {"f64": (64, 32), "f32": (32, 8), "f16": (16, 3), "bf16": (16, 3)}
# The operations whose last digits differ from one compiler or device to another.
_INEXACT = re.compile(
    r"chlo\.(?!top_k|next_after).*|stablehlo\.(constant|dot_general|convolution|reduce|fft"
    r"|cholesky|triangular_solve|exponential.*|log.*|sine|cosine|tan|tanh|r?sqrt|cbrt|power|atan2)"
)
_HOLDS_STEPS = ("func.func", "stablehlo.while", "stablehlo.case", "sdy.manual_computation")
_TENSOR = re.compile(r"tensor<((?:\d+x)*)(complex<)?(\w+)>?>")

_NUDGE = """
func.func private @{name}(%x: {floats}) -> {floats} {{
  %bits = stablehlo.bitcast_convert %x : ({floats}) -> {bits}
  %one = stablehlo.constant dense<1> : {bits}
  %mask = stablehlo.constant dense<{mask}> : {bits}
  %odd = stablehlo.constant dense<{odd}> : {bits}
  %half = stablehlo.constant dense<{half}> : {bits}
  %up = stablehlo.add %bits, %one : {bits}
  %down = stablehlo.subtract %bits, %one : {bits}
  %last = stablehlo.and %up, %mask : {bits}
  %inexact = stablehlo.compare GT, %last, %one, UNSIGNED : ({bits}, {bits}) -> {flags}
  %hash = stablehlo.multiply %bits, %odd : {bits}
  %rises = stablehlo.compare GE, %hash, %half, UNSIGNED : ({bits}, {bits}) -> {flags}
  %moved = stablehlo.select %rises, %up, %down : {flags}, {bits}
  %chosen = stablehlo.select %inexact, %moved, %bits : {flags}, {bits}
  %y = stablehlo.bitcast_convert %chosen : ({bits}) -> {floats}
  return %y : {floats}
}}"""


@contextlib.contextmanager
def editing(text: str) -> Iterator[Any]:
    """Parse a module, and yield it."""
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir

    with mlir.make_ir_context(), ir.Location.unknown():
        yield ir.Module.parse(text)


def nudge_compilations(loaded: Mapping[str, Any], seed: int) -> None:
    """From now on, nudge every module that this process compiles."""
    compiler = loaded["jax._src.compiler"]
    compile_module = compiler.compile_or_get_cached

    def compile_nudged(*arguments: Any, **keywords: Any) -> Any:
        module, _ = module_and_options(arguments, keywords)
        with editing(text_of(module)) as copy:
            nudge(copy, seed)
            return compile_module(
                *(copy if value is module else value for value in arguments),
                **{name: copy if value is module else value for name, value in keywords.items()},
            )

    compiler.compile_or_get_cached = compile_nudged


def nudge(module: Any, seed: int) -> None:
    """Move each input, and each result that compilers round differently, up or down by one ulp.

    Inputs alone would not do: many a program makes all its values from constants and a key. The
    direction depends only on the value, so equal values stay equal.
    """
    from jaxlib.mlir import ir

    functions: dict[str, str] = {}

    def nudged(value: Any, shape: str, dtype: str) -> Any:
        floats, (width, exact) = f"tensor<{shape}{dtype}>", _FLOATS[dtype]
        if floats not in functions:
            functions[floats] = f"nudge_{len(functions)}"
            source = _NUDGE.format(
                name=functions[floats],
                floats=floats,
                bits=f"tensor<{shape}ui{width}>",
                flags=f"tensor<{shape}i1>",
                mask=2**exact - 1,
                odd=random.Random(seed).getrandbits(width) | 1,
                half=2 ** (width - 1),
            )
            parsed = ir.Module.parse(source)  # it must outlive the copying
            operations_of(parsed.operation)[0].clone(ir.InsertionPoint(module.body))
        callee = {"callee": ir.FlatSymbolRefAttr.get(functions[floats])}
        return _create("func.call", [value], floats, callee).result

    def insert(value: Any, before: Any) -> None:
        kind = _TENSOR.fullmatch(str(value.type))
        if not kind or kind[3] not in _FLOATS:
            return
        uses = [(use.owner, use.operand_number) for use in value.uses]
        shape, is_complex, dtype = kind.groups()
        with ir.InsertionPoint(before):
            if is_complex:
                part = f"tensor<{shape}{dtype}>"
                parts = [_create(f"stablehlo.{name}", [value], part) for name in ("real", "imag")]
                moved = [nudged(one.result, shape, dtype) for one in parts]
                new = _create("stablehlo.complex", moved, kind[0]).result
            else:
                new = nudged(value, shape, dtype)
        for owner, number in uses:
            owner.operands[number] = new

    main = main_function(module)
    places = [(value, operations_of(main)[0]) for value in main.regions[0].blocks[0].arguments]
    for holder in [op for op in walk(module.operation) if op.name in _HOLDS_STEPS]:
        steps = operations_of(holder)
        for operation, following in itertools.pairwise(steps):
            if _INEXACT.fullmatch(operation.name) and len(operation.results) == 1:
                places.append((operation.result, following))
    for value, before in places:
        insert(value, before)


def _create(name: str, operands: list[Any], result: str, attributes: Any = None) -> Any:
    from jaxlib.mlir import ir

    return ir.Operation.create(name, [ir.Type.parse(result)], operands, attributes).operation


def _constant(literal: object, kind: str) -> Any:
    from jaxlib.mlir import ir

    value = ir.Attribute.parse(f"dense<{literal}> : {kind}")
    return _create("stablehlo.constant", [], kind, {"value": value}).result


def _zeros(kind: str, call: Any) -> Any:
    """What stands for one result of a call. A token is passed on."""
    if kind.startswith("tuple<"):
        parts = re.findall(r"tensor<[^<>]*(?:<\w+>)?>|!stablehlo.token", kind)
        return _create("stablehlo.tuple", [_zeros(part, call) for part in parts], kind).result
    if "token" in kind:
        return next(value for value in call.operands if str(value.type) == kind)
    if "complex" in kind:
        return _constant("(0.0, 0.0)", kind)
    if kind.endswith(("<i1>", "xi1>")):
        return _constant("false", kind)
    return _constant("0.0" if re.search(r"[<x]b?f\d\w*>", kind) else "0", kind)


def replace_calls_by_zeros(module: Any, targets: str) -> None:
    """Do so for each custom call whose target matches a pattern."""
    from jaxlib.mlir import ir

    calls = [op for op in walk(module.operation) if op.name == "stablehlo.custom_call"]
    calls = [op for op in calls if re.search(targets, str(op.attributes["call_target_name"]))]
    for call in calls:
        with ir.InsertionPoint(call):
            for result in call.results:
                result.replace_all_uses_with(_zeros(str(result.type), call))
        call.erase()


def replace_arrays(module: Any, replace: Callable[[Any], Any], spared: int = 1) -> None:
    """Replace each constant whose elements differ, if it has more than `spared` of them.

    `replace` gets it as a NumPy array.
    """
    import numpy as np
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir

    for constant in [op for op in walk(module.operation) if op.name == "stablehlo.constant"]:
        value, kind = constant.attributes["value"], constant.result.type
        shape, element = ir.RankedTensorType(kind).shape, ir.RankedTensorType(kind).element_type
        if math.prod(shape) <= spared or ir.DenseElementsAttr(value).is_splat:
            continue
        try:
            array = np.array(value).reshape(shape)
            array = array.astype(float if array.dtype.kind == "f" else array.dtype)
        except (TypeError, ValueError):  # NumPy has no such type
            array = np.ones(shape)
        with ir.InsertionPoint(constant):
            new = mlir.ir_constant(replace(array))
            if ir.RankedTensorType(new.type).element_type != element:
                new = _create("stablehlo.convert", [new], str(kind)).result
        constant.result.replace_all_uses_with(new)
        constant.erase()


def decompose(module: Any) -> None:
    """Replace each composite by a call of the function that defines it."""
    from jaxlib.mlir import ir

    for composite in [op for op in walk(module.operation) if op.name == "stablehlo.composite"]:
        types, callee = [r.type for r in composite.results], composite.attributes["decomposition"]
        with ir.InsertionPoint(composite):
            call = ir.Operation.create(
                "func.call", types, [*composite.operands], {"callee": callee}
            )
        for result, new in zip(composite.results, call.results, strict=True):
            result.replace_all_uses_with(new)
        composite.erase()


def use_highest_precision(module: Any) -> None:
    """By default, a GPU rounds the operands of float32 products to TF32, and the CPU does not."""
    from jaxlib.mlir import ir

    highest = ir.Attribute.parse("[#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]")
    for operation in walk(module.operation):
        is_product = operation.name in ("stablehlo.dot_general", "stablehlo.convolution")
        if is_product and "algorithm" not in operation.attributes:
            operation.attributes["precision_config"] = highest


def cut_loops(module: Any, trips: int) -> None:
    """End every loop after so many trips, and add to the results what the outermost ones carry.

    Cut short, a solver may return only the zeros that it started with.
    """
    from jaxlib.mlir import ir

    replace_calls_by_zeros(module, "AllocateBuffer")  # the trips that are left out would fill it
    main = main_function(module)
    _inline_loops(module, main)
    for loop in [op for op in walk(module.operation) if op.name == "stablehlo.while"][::-1]:
        counter = "tensor<i32>"
        with ir.InsertionPoint(loop):
            start = _constant(0, counter)
            types = [*(result.type for result in loop.results), start.type]
            counted = ir.Operation.create(loop.name, types, [*loop.operands, start], regions=2)
        for number, region in enumerate(counted.regions):
            block = ir.Block.create_at_start(region, types)
            *values, made = block.arguments
            end = ir.Operation.create("stablehlo.return", ip=ir.InsertionPoint(block)).operation
            old = loop.regions[number].blocks[0]
            for argument, value in zip(old.arguments, values, strict=True):
                argument.replace_all_uses_with(value)
            for step in [step.operation for step in old.operations]:
                step.move_before(end)
            end.erase()
            end = step
            with ir.InsertionPoint(end):
                if number == 0:
                    direction = ir.Attribute.parse("#stablehlo<comparison_direction LT>")
                    limit, how = _constant(trips, counter), {"comparison_direction": direction}
                    early = _create("stablehlo.compare", [made, limit], "tensor<i1>", how).result
                    both = _create("stablehlo.and", [end.operands[0], early], "tensor<i1>")
                    returned = [both.result]
                else:
                    more = _create("stablehlo.add", [made, _constant(1, counter)], counter)
                    returned = [*end.operands, more.result]
                ir.Operation.create(end.name, operands=returned)
            end.erase()
        for result, new in zip(loop.results, counted.results, strict=False):
            result.replace_all_uses_with(new)
        loop.erase()
    steps = operations_of(main)
    carried = [
        result
        for loop in steps
        if loop.name == "stablehlo.while"
        for result in loop.results
        if re.search(r"[<x]b?f\d+>", str(result.type))
    ]
    set_results(module, [*steps[-1].operands, *carried])


def _inline_loops(module: Any, main: Any) -> None:
    """Bring into the main function each function that it calls, and that holds a loop."""
    from jaxlib.mlir import ir

    functions = {
        str(f.attributes["sym_name"]).strip('"'): f for f in operations_of(module.operation)
    }

    def callee(call: Any) -> Any:
        return functions[str(call.attributes["callee"]).lstrip("@").strip('"')]

    def has_loop(operation: Any) -> bool:
        if operation.name == "func.call":
            return any(map(has_loop, operations_of(callee(operation))))
        return bool(operation.name == "stablehlo.while")

    while calls := [op for op in operations_of(main) if op.name == "func.call" and has_loop(op)]:
        for call in calls:
            copy = callee(call).clone(ir.InsertionPoint(module.body)).operation
            arguments = copy.regions[0].blocks[0].arguments
            for argument, operand in zip(arguments, call.operands, strict=True):
                argument.replace_all_uses_with(operand)
            *steps, end = operations_of(copy)
            for step in steps:
                step.move_before(call)
            for result, value in zip(call.results, end.operands, strict=True):
                result.replace_all_uses_with(value)
            call.erase()
            copy.erase()


def set_results(module: Any, results: list[Any]) -> None:
    """Make the main function return these values. On several devices, each gets the whole."""
    from jaxlib.mlir import ir

    main = main_function(module)
    end = operations_of(main)[-1]
    ir.Operation.create("func.return", operands=results, ip=ir.InsertionPoint(end))
    end.erase()
    arguments = [argument.type for argument in main.regions[0].blocks[0].arguments]
    function_type = ir.FunctionType.get(arguments, [result.type for result in results])
    main.attributes["function_type"] = ir.TypeAttr.get(function_type)
    if "res_attrs" in main.attributes:
        del main.attributes["res_attrs"]
    partitioned = ir.IntegerAttr(module.operation.attributes["mhlo.num_partitions"]).value > 1
    if partitioned and not any(op.name == "sdy.mesh" for op in operations_of(module.operation)):
        whole = ", ".join(['{mhlo.sharding = "{replicated}"}'] * len(results))
        main.attributes["res_attrs"] = ir.Attribute.parse(f"[{whole}]")


def without_donation(text: str) -> str:
    """A module whose results change cannot keep its inputs' aliases to them."""
    return re.sub(r"tf\.aliasing_output|jax\.buffer_donor", "jax.unused", text)
