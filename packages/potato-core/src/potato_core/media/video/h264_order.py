"""Detecting a lost H.264 packet. FFmpeg silently uses an earlier frame in its place."""

import re

_UNIT = re.compile(rb"\x00\x00\x01(?=(.{1,512}))", re.DOTALL)
_PROFILES_WITH_CHROMA_FORMAT = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)


class _Bits:
    def __init__(self, data: bytes) -> None:
        data = data.replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(data, "big"), 8 * len(data)

    def take(self, count: int) -> int:
        self._left -= count
        if self._left < 0:
            raise ValueError("a header is cut off")
        return self._value >> self._left & (1 << count) - 1

    def golomb(self) -> int:
        zeros = 0
        while not self.take(1):
            zeros += 1
        return (1 << zeros) - 1 + self.take(zeros)


class FrameOrder:
    """Tracks the slice headers' `frame_num`, which goes up by one after each reference frame."""

    def __init__(self) -> None:
        self._width, self._plane_bits, self._last = 0, 0, 0

    def check(self, packet: bytes) -> None:
        """Call with each Annex B packet, starting at a keyframe. Raises `ValueError` if an earlier one is missing."""
        for unit in _UNIT.finditer(packet):
            kind, is_reference = unit[1][0] & 31, unit[1][0] & 96
            if kind == 7:
                self._read_settings(_Bits(unit[1][1:]))
            elif kind in (1, 5) and self._width:
                bits = _Bits(unit[1][1:32])
                bits.golomb(), bits.golomb(), bits.golomb(), bits.take(self._plane_bits)
                number = bits.take(self._width)
                if kind == 1 and (number - self._last) % (1 << self._width) > 1:
                    raise ValueError("an earlier image that it needs was not recorded")
                self._last = number if is_reference else self._last
                return

    def _read_settings(self, bits: _Bits) -> None:
        profile, _, _ = bits.take(8), bits.take(16), bits.golomb()
        if profile in _PROFILES_WITH_CHROMA_FORMAT:
            is_444 = bits.golomb() == 3
            self._plane_bits = 2 * bits.take(int(is_444))
            bits.golomb(), bits.golomb(), bits.take(1)
            for number in range((12 if is_444 else 8) * bits.take(1)):
                _skip_scaling_list(bits, (16 if number < 6 else 64) * bits.take(1))
        self._width = bits.golomb() + 4


def _skip_scaling_list(bits: _Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        if not (scale := (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256):
            return
