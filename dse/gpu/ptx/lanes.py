"""The registers of a batch of thread blocks."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dse.gpu.ptx.program import SCOPE, TYPES, literal
from dse.gpu.trace import WARP

U32, PREDICATE = TYPES["u32"], TYPES["pred"]
_EXTENDED = {"i": TYPES["s64"], "u": TYPES["u64"]}


class Lanes:
    """Every register is 64 bits for each lane, of which an instruction sees as many as its type has."""

    def __init__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        blocks: np.ndarray,
        symbols: Mapping[str, int],
        leaders: np.ndarray | None = None,
    ) -> None:
        """Give each block whole warps, or else only the threads in `leaders`, each of which counts as a warp."""
        threads = np.arange(-(-math.prod(block) // WARP) * WARP) if leaders is None else leaders
        self.per_warp, self.per_block = WARP if leaders is None else 1, len(threads)
        self.count = len(blocks) * self.per_block
        within = np.tile(threads, len(blocks))
        self.exist = within < math.prod(block)
        self._symbols = symbols
        self._registers: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(self.count, np.uint64))
        self._literals: dict[tuple[str, np.dtype], np.ndarray] = {}
        bit = 1 << within % WARP
        special = {"%laneid": within % WARP, "%warpid": within // WARP, "WARP_SZ": WARP, "%lanemask_eq": bit}
        special |= {
            "%lanemask_lt": bit - 1,
            "%lanemask_le": 2 * bit - 1,
            "%lanemask_ge": -bit,
            "%lanemask_gt": -2 * bit,
        }
        for name, numbers, shape in (("tid", within, block), ("ctaid", np.repeat(blocks, self.per_block), grid)):
            for i, axis in enumerate("xyz"):
                special[f"%{name}.{axis}"] = numbers // math.prod(shape[:i]) % shape[i]
                special[f"%n{name}.{axis}"] = shape[i]
        for name, values in special.items():
            self._registers[name][:] = values
        self.select(np.flatnonzero(self.exist))

    def select(self, active: np.ndarray) -> None:
        """Choose the lanes that are read and written from now on."""
        self.active = active
        self._index = slice(None) if len(active) == self.count else active

    def read(self, operand: Any, dtype: np.dtype, lanes: np.ndarray | None = None) -> np.ndarray:
        """Return an operand in the active lanes, or in `lanes`. A number comes as an array of one."""
        if isinstance(operand, tuple):
            part = np.dtype(f"u{dtype.itemsize // len(operand)}")
            return np.stack([self.each(name, part) for name in operand], axis=1).view(dtype)[:, 0]
        if operand[0] == "!":
            return ~self.read(operand[1:], dtype)
        if SCOPE in operand or operand in self._registers:
            return self._view(operand, dtype)[self._index if lanes is None else lanes]
        if (operand, dtype) not in self._literals:
            self._literals[operand, dtype] = self._constant(operand, dtype)
        return self._literals[operand, dtype]

    def each(self, operand: Any, dtype: np.dtype) -> np.ndarray:
        """Return an operand with one value for each active lane, even if it is a number."""
        values = self.read(operand, dtype)
        return values if len(values) == len(self.active) else values.repeat(len(self.active))

    def write(self, name: str, values: np.ndarray) -> None:
        if SCOPE in name:
            # Integers are extended, since a load or a conversion may have a register wider than its type.
            wide = values.dtype if values.dtype.kind in "fb" else _EXTENDED[values.dtype.kind]
            self._view(name, wide)[self._index] = values
        elif name != "_":
            raise ValueError(f"`{name}` is not a declared register")

    def scratch(self, names: Iterable[str]) -> "Lanes":
        """Return the same lanes with copies of some registers, which may then be written without harm."""
        other = copy.copy(self)
        other._registers = copy.copy(self._registers)
        other._registers.update({name: self._registers[name].copy() for name in names})
        return other

    def _view(self, name: str, dtype: np.dtype) -> np.ndarray:
        return self._registers[name].view(dtype)[:: 8 // dtype.itemsize]

    def _constant(self, text: str, dtype: np.dtype) -> np.ndarray:
        name, _, offset = text.partition("+")
        if name in self._symbols:
            return literal(str(self._symbols[name] + int(offset or 0)), dtype)
        if text[0] not in "-+.0123456789":
            raise ValueError(f"`{text}` is not a declared name, or a special register that the model has")
        return literal(text, dtype)
