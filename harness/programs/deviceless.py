"""Compiles programs for an NVIDIA card with the real CUDA plugin, and no card or driver."""

import functools
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import replaying
from .cards import CARDS
from .modules import describe, module_and_options, program_bytes
from .portable import Relowering

ERRORS = "compile-errors.txt"
"""In a Watch's folder: what could not be compiled, whether or not the caller let the error pass."""


class CardError(RuntimeError):
    """A program cannot be made to run on the card."""


class CardCompiler:
    """A process has at most one, which `current` gives."""

    current: "CardCompiler | None" = None

    def __init__(self, card: str, folder: Path) -> None:
        self._card, self._errors = card, folder / ERRORS
        self._state = threading.local()
        self.programs: list[dict[str, Any]] = []
        """Those that it has compiled since this was last cleared."""
        self.notes_errors = True
        """A caller that reports each error itself, as a search does, turns this off."""
        CardCompiler.current = self

    def hook(self, loaded: Mapping[str, Any], relowering: Relowering) -> None:
        """From now on, compile for the card each program that is compiled for the CPU."""
        compiler = loaded["jax._src.compiler"]
        compile_module = compiler.compile_or_get_cached

        def compile_both(*arguments: Any, **keywords: Any) -> Any:
            module, options = module_and_options(arguments, keywords)
            if not getattr(self._state, "busy", False) and relowering.knows(module):
                self.compile(describe(module, options), lambda: relowering.lower(module, "cuda"))
            return compile_module(*arguments, **keywords)

        compiler.compile_or_get_cached = compile_both

    def compile(self, program: dict[str, Any], text: Any = None) -> int:
        """Return the memory that it needs. `text`, if given, is called for its module.

        Raises CardError.
        """
        limit, self._state.busy = CARDS[self._card].memory_bytes, True
        try:
            program = {**program, "text": text() if text else program["text"]}
            devices = _devices(self._card, program["devices"])
            size = program_bytes(replaying.compile_program(program, devices))
            if size > limit:
                raise MemoryError(f"it needs {size / 2**30:.1f} GiB, of {limit / 2**30:.1f}")
        except Exception as error:
            if "was exported for platforms" in str(error):  # on a card, it would have been for that
                return 0
            message = f"It does not compile for the {self._card}: {type(error).__name__}: {error}"
            if self.notes_errors:
                with self._errors.open("a") as file:
                    file.write(f"{message}\n")
            raise CardError(message) from error
        finally:
            self._state.busy = False
        self.programs.append(program)
        return size

    def compile_again(self, programs: list[dict[str, Any]]) -> int:
        """Compile them all, for a benchmark to time. Returns the memory of the largest."""
        count = len(self.programs)
        largest = max(map(self.compile, programs))
        del self.programs[count:]
        return largest


def inherited_compiler() -> CardCompiler | None:
    """The CardCompiler that startup/ has installed, if a watched process started this one.

    startup/ loads this package under another name, so it is looked for under that.
    """
    copy = sys.modules.get("_harness_programs.deviceless")
    return copy.CardCompiler.current if copy else None


@functools.cache
def _devices(card: str, count: int) -> list[Any]:
    from jax.experimental import topologies

    config = CARDS[card].target_config(card)
    found = topologies.get_topology_desc("", "cuda", target_config=config, topology=f"1x1x{count}")
    return list(found.devices)
