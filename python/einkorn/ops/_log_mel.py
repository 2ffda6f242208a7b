"""The log-mel spectrogram, and the settings of well-known models."""

from collections.abc import Sequence
from typing import Self

from einkorn.ops._classes import LogMelBase


class LogMel(LogMelBase):
    @classmethod
    def whisper(cls, bins: int = 80, key: str | Sequence[str] | None = None) -> Self:
        """Whisper's features of sound at 16 kHz: 80 bins, or 128 from large-v3 on."""
        return cls(16_000, 400, 160, bins, key, log="whisper")
