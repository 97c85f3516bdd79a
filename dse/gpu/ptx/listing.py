"""What is timed for each basic block of the PTX: its own instructions, or those that an assembler makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dse.gpu.ptx.flow import basic_blocks
from dse.gpu.ptx.instructions import classify
from dse.gpu.ptx.program import Program


@dataclass(slots=True)
class Operation:
    """One instruction that a warp issues."""

    kind: int
    written: tuple[str, ...]
    read: tuple[str, ...]
    #: The PTX instruction that it comes from, whose lanes it has.
    source: int
    #: If it makes that instruction's access to memory, the bytes that shared memory serves to a lane at once.
    width: int = 0
    #: If it spills a register or reloads one, the word of local memory that it uses.
    word: int | None = None


#: The operations of each basic block, by where the block starts.
Listing = Mapping[int, Sequence[Operation]]


def as_written(program: Program) -> Listing:
    """Count each PTX instruction as one, and serve shared memory a word at a time, as GPGPU-Sim does."""
    operations = [
        Operation(classify(op), op.written, op.read, pc, 4 if op.touches_memory else 0)
        for pc, op in enumerate(program.instructions)
    ]
    return {block.pcs.start: operations[block.pcs.start : block.pcs.stop] for block in basic_blocks(program)}
