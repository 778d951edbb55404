"""The recurrent encoder and decoder of McCoy, Frank and Linzen (2020), around any of `models.cells.CELLS`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from models import cells
from models.family import Family, Needs, Setting, Settings, choice, whole

if TYPE_CHECKING:
    from models.config import Architecture
    from models.stacking.layers import Layers

NATIVE_CELLS: dict[type[cells.Cell], str] = {
    cells.SRN: "srn",
    cells.GRU: "gru",
    cells.LSTM: "lstm",
    cells.UnsquashedGRU: "unsquashed_gru",
    cells.SquashedLSTM: "squashed_lstm",
    cells.OrderedNeuronsLSTM: "on_lstm",
}
"""The classes that the native engine agrees with, and its names for them."""

_SETTINGS: dict[str, Setting] = {
    "attention": choice(("none", "location", "content"), "The sequential decoder's attention."),
    "min_slots": whole(
        20, "Attention has this many slots, or one per word of the longest source.", most=4096
    ),
}


@dataclass(unsafe_hash=True)
class Recurrent(Family):
    cell: type[cells.Cell]
    settings = _SETTINGS
    pairs = True

    def __post_init__(self) -> None:
        self.version, self.pads, self.native = self.cell.version, self.cell.pads, NATIVE_CELLS.get(self.cell)

    def uses(self, settings: Settings, side: str, partner: Family) -> set[str]:
        applies = {
            "dropout": True,
            "teacher_forcing": True,
            "cut_loss": settings["teacher_forcing"] < 1,
            "attention": not partner.reads_parses,
            "min_slots": settings["attention"] != "none",
        }
        return {"hidden_size", *(name for name, used in applies.items() if used and side == "decoder")}

    def check(self, architecture: Architecture, hidden_size: int, longest: tuple[int, int]) -> list[str]:
        if self.native:
            return []
        from models.families.recurrent.checks import check_cell

        return check_cell(self.cell, hidden_size)

    def longest_source(self, architecture: Architecture) -> int | None:
        return None if architecture.attention == "none" else architecture.slots

    def needs(self, architecture: Architecture, side: str, width: int, length: int, steps: int) -> Needs:
        """The factors were counted on the meta device."""
        gates, attention = self.cell.gates, architecture.attention if side == "decoder" else "none"
        maps, units = {"none": (0, 0), "location": (2, 6), "content": (5, length + 2)}[attention]
        decoding = (gates + 3) * length * width if side == "encoder" else 0
        return Needs(2 * gates + maps, length * width * (5 + 2.7 * gates + units), decoding)

    def encoder(self, layers: Layers, architecture: Architecture) -> Any:
        from models.families.recurrent.network import SequentialEncoder

        return SequentialEncoder(layers, architecture, self.cell)

    def decoder(self, layers: Layers, architecture: Architecture) -> Any:
        from models.families.recurrent.network import SequentialDecoder

        return SequentialDecoder(layers, architecture, self.cell)
