"""Makes programs travel: to other platforms by lowering them again, and to other releases as
portable StableHLO."""

import base64
import contextlib
import dataclasses
import io
from collections.abc import Mapping
from typing import Any

from .editing import editing
from .modules import GENERIC, text_of, walk

PLATFORMS = ("cpu", "cuda", GENERIC)

MAX_REMEMBERED = 256
"""A module is nearly always compiled as soon as it is lowered."""

_VERSIONS = ("0.9.0", "0.19.0", "1.0.0", "1.4.0", "1.8.0", "1.11.0", "1.13.0")
_CALLBACKS = ("pure_callback", "io_callback", "debug_callback", "debug_print")


class Relowering:
    """Remembers how JAX has made each module, so as to make it again for other platforms."""

    def __init__(self, loaded: Mapping[str, Any]) -> None:
        self._mlir = mlir = loaded["jax._src.interpreters.mlir"]
        self._lower = mlir.lower_jaxpr_to_module
        self._calls: dict[int, tuple[Any, Any, dict[str, Any]]] = {}

        def remembering(*arguments: Any, **keywords: Any) -> Any:
            lowered = self._lower(*arguments, **keywords)
            self._calls[id(lowered.module)] = lowered.module, arguments, keywords
            if len(self._calls) > MAX_REMEMBERED:
                del self._calls[next(iter(self._calls))]
            return lowered

        mlir.lower_jaxpr_to_module = remembering

    def knows(self, module: Any) -> bool:
        return id(module) in self._calls

    def variants(self, module: Any) -> dict[str, str]:
        """A module's text for each other platform that has rules for all its primitives."""
        found = {}
        for platform in sorted(set(PLATFORMS) - set(self._calls[id(module)][2]["platforms"])):
            with contextlib.suppress(Exception):
                found[platform] = self.lower(module, platform)
        return found

    def lower(self, module: Any, platform: str) -> str:
        """A module's text for a platform, with zeros in place of its callbacks."""
        _, arguments, keywords = self._calls[id(module)]
        parameters = keywords["lowering_parameters"]
        changes: dict[str, Any] = {"override_lowering_rules": self._zero_callbacks()}
        if hasattr(parameters, "for_export"):  # nothing may then depend on a device being there
            changes["for_export"] = True
        other = keywords | {
            "platforms": (platform,),
            "backend" if "backend" in keywords else "backend_or_name": None,
            "lowering_parameters": dataclasses.replace(parameters, **changes),
        }
        return text_of(self._lower(*arguments, **other).module)

    def _zero_callbacks(self) -> tuple[tuple[Any, Any], ...]:
        mlir = self._mlir

        def zeros(context: Any, *_: Any, **__: Any) -> list[Any]:
            context.set_tokens_out(context.tokens_in)
            return [mlir.full_like_aval(context, 0, aval) for aval in context.avals_out]

        primitives = {*mlir._lowerings, *mlir._platform_specific_lowerings["cpu"]}
        return tuple((known, zeros) for known in primitives if known.name in _CALLBACKS)


def to_artifact(text: str, devices: int) -> str:
    """A module in the oldest version of StableHLO that can hold it, in base 64."""
    from jaxlib.mlir.dialects import stablehlo

    with editing(text) as module:
        if devices == 1:
            _drop_shardings(module)
        module.operation.write_bytecode(file=(code := io.BytesIO()))
    *older, newest = (*_VERSIONS, stablehlo.get_current_version())
    for version in older:
        with contextlib.suppress(Exception):
            return _serialize(code.getvalue(), version)
    return _serialize(code.getvalue(), newest)


def _serialize(code: bytes, version: str) -> str:
    serialize = _converters().serialize_portable_artifact
    try:
        artifact = serialize(code, version, True)  # leave Shardy's dialect as it is
    except TypeError:
        artifact = serialize(code, version)
    return base64.b64encode(artifact).decode()


def from_artifact(artifact: str) -> str:
    """A portable artifact's module, as text. Raises jaxlib's error if it cannot read it."""
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir

    deserialize, data = _converters().deserialize_portable_artifact, base64.b64decode(artifact)
    with mlir.make_ir_context() as context:
        try:
            module = deserialize(data)
        except TypeError:
            module = deserialize(data, context)
        return text_of(module if isinstance(module, ir.Module) else ir.Module.parse(module))


def _converters() -> Any:
    from jaxlib import xla_client

    client: Any = xla_client
    return client._xla.mlir


def _drop_shardings(module: Any) -> None:
    """Remove Shardy's annotations, which one device ignores and jaxlib before 0.7 cannot read."""
    from jaxlib.mlir import ir

    for operation in list(walk(module.operation)):
        attributes = operation.attributes
        for name in {"sdy.sharding", "sdy.sharding_rule"} & {
            str(a.name) for a in _listed(attributes)
        }:
            del attributes[name]
        for name in (name for name in ("arg_attrs", "res_attrs") if name in attributes):
            tables = (_listed(ir.DictAttr(table)) for table in attributes[name])
            kept = [{a.name: a.attr for a in t if not a.name.startswith("sdy.")} for t in tables]
            attributes[name] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, kept)))
        if operation.name in ("sdy.sharding_constraint", "sdy.reshard"):
            operation.result.replace_all_uses_with(operation.operands[0])
        if operation.name in ("sdy.sharding_constraint", "sdy.reshard", "sdy.mesh"):
            operation.erase()


def _listed(attributes: Any) -> list[Any]:
    return [attributes[place] for place in range(len(attributes))]
