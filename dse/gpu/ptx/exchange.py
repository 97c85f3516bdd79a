"""The instructions that pass values between lanes: shuffles, votes, matches and reductions."""

from typing import Any

import numpy as np

from dse.gpu.ptx.lanes import PREDICATE, U32, Lanes
from dse.gpu.ptx.program import Instruction
from dse.gpu.trace import WARP


def shuffle(op: Instruction, lanes: Lanes) -> Any:
    """As in PTX's manual, `b` is a lane or a distance, and `c` packs the mask of a segment with the last lane in it."""
    b, c = (lanes.each(operand, U32).astype(np.int64) for operand in op.sources[1:3])
    lane, b, segment = lanes.active % WARP, b & 31, c >> 8 & 31
    edge = lane & segment | c & 31 & ~segment
    choices = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}
    source = next(choices[name] for name in op.modifiers if name in choices)
    valid = source >= edge if "up" in op.modifiers else source <= edge
    values = lanes.read(op.sources[0], U32, lanes.active + np.where(valid, source - lane, 0))
    return (values, valid) if isinstance(op.operands[0], tuple) else values


def vote(op: Instruction, lanes: Lanes) -> np.ndarray:
    """Serves `activemask` too."""
    warps, bits = lanes.active // WARP, 1 << lanes.active % WARP
    present = np.bincount(warps, bits).astype(U32)[warps]
    if op.opcode == "activemask":
        return present
    if "sync" in op.modifiers:
        present &= lanes.read(op.sources[1], U32)
    ayes = np.bincount(warps, bits * lanes.read(op.sources[0], PREDICATE)).astype(U32)[warps] & present
    answers = {"ballot": ayes, "any": ayes != 0, "all": ayes == present, "uni": (ayes == 0) | (ayes == present)}
    return next(answers[name] for name in op.modifiers if name in answers)


def _members(op: Instruction, lanes: Lanes, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Return, in a row for each active lane, its warp's values and whether each of those lanes takes part."""
    warps = lanes.active // WARP
    values, present = np.zeros(lanes.count, dtype), np.zeros(lanes.count, bool)
    values[lanes.active], present[lanes.active] = lanes.read(op.sources[0], dtype), True
    named = lanes.each(op.sources[1], U32)[:, None] >> np.arange(WARP) & 1 > 0
    return values.reshape(-1, WARP)[warps], present.reshape(-1, WARP)[warps] & named


def match(op: Instruction, lanes: Lanes) -> Any:
    values, members = _members(op, lanes, op.types[0])
    equal = members & (values == lanes.each(op.sources[0], op.types[0])[:, None])
    masks = np.packbits(equal, axis=1, bitorder="little").view(U32)[:, 0]
    if "any" in op.modifiers:
        return masks
    agreed = (equal == members).all(axis=1)
    return (masks * agreed, agreed) if isinstance(op.operands[0], tuple) else masks * agreed


def reduce(op: Instruction, lanes: Lanes) -> np.ndarray:
    dtype = op.types[0]
    (values, members), limits = _members(op, lanes, dtype), np.iinfo(dtype)
    function, neutral = {
        "add": (np.add, 0),
        "min": (np.minimum, limits.max),
        "max": (np.maximum, limits.min),
        "and": (np.bitwise_and, limits.max),
        "or": (np.bitwise_or, 0),
        "xor": (np.bitwise_xor, 0),
    }[op.modifiers[1]]
    return function.reduce(np.where(members, values, neutral), axis=1, dtype=dtype)


def block_vote(op: Instruction, lanes: Lanes) -> np.ndarray:
    """The result of a barrier with a reduction, such as `__syncthreads_count`."""
    blocks = lanes.active // lanes.per_block
    ayes = np.bincount(blocks, lanes.each(op.sources[-1], PREDICATE)).astype(U32)[blocks]
    if "popc" in op.modifiers:
        return ayes
    return ayes > 0 if "or" in op.modifiers else ayes == np.bincount(blocks)[blocks]
