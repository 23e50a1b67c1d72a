"""Finding an episode's clock among its signals, and its rate in its settings or from that clock."""

import warnings
from collections.abc import Mapping

from potato_core.plugins import (
    TICKS_A_SECOND,
    ArrayRows,
    PotatoWarning,
    Rate,
    Rows,
    Seconds,
    Signal,
    inferred_unit,
    measured_fps,
    ticks_of_text,
    vocabulary,
)
from potato_hdf5.container.attributes import first_positive
from potato_hdf5.episodes.clock import SplitTicks
from potato_hdf5.episodes.outline import Outline
from potato_hdf5.episodes.settings import named

# A setting above this many Hz is a simulator's or a microphone's rate, and not the frame rate.
_FASTEST = 1000
# A stated or published rate that is further than this from the measured one is taken to be about something else.
_RATE_TOLERANCE = 0.2


class Timing:
    def __init__(self, outline: Outline, signals: Mapping[str, Signal]) -> None:
        self._outline = outline
        self._layout = outline.layout
        self._options = outline.layout.options
        self._signals = signals
        #: Where the clock and the rate were found, as phrases for the user.
        self.origins: dict[str, str] = {}
        #: The stored timestamps, and their number of ticks per second.
        self.ticks: tuple[Rows, float] | None = None
        self.clock = self._find_clock()
        self.rate = self._find_rate(self.clock)

    def _find_clock(self) -> Rows | None:
        wanted, hint = self._options.clock_key, self._layout.clock
        columns = {
            name: signal.rows
            for name, signal in self._signals.items()
            if signal.dtype.kind in "iufO"
            and signal.shape in ((self._outline.num_frames,), (self._outline.num_frames, 1))
        }
        numbers = [name for name, rows in columns.items() if rows.dtype.kind != "O"]
        pairs = {whole: (fraction, unit) for whole, fraction, unit in vocabulary.split_clocks(numbers)}
        if wanted is not None:
            names = [name for name in columns if wanted and vocabulary.fits(name, wanted)]
        elif hint and hint[0] in columns:
            names = [hint[0]]
        else:
            names = [one for one in columns if vocabulary.clock_unit(one) is not None or one in pairs]
            # Try a pair of seconds and fraction first, since the fraction alone may also be named like a clock.
            names.sort(key=lambda one: (vocabulary.names_image(one), one.count("/"), "_time" in one, one not in pairs))
        for name in filter(numbers.__contains__, names):
            if name in pairs and (split := self._split_clock(name, *pairs[name])) is not None:
                return split
            is_hinted = hint is not None and name == hint[0]
            stated = (self._options.clock_unit, self._signals[name].unit, hint and is_hinted and hint[1])
            unit = next((one for one in (*stated, vocabulary.clock_unit(name)) if one in TICKS_A_SECOND), None)
            unit = unit or inferred_unit(columns[name], self._stated_fps()) or ("s" if wanted or is_hinted else None)
            if unit:
                self.origins["clock"] = f"{name}, in {unit}"
                self.ticks = columns[name], TICKS_A_SECOND[unit]
                return Seconds(*self.ticks)
        clocks = (self._text_clock(name) for name in names if name not in numbers)
        return next((clock for clock in clocks if clock is not None), None)

    def _text_clock(self, name: str) -> Rows | None:
        rows, ticks = self._signals[name].rows, None
        try:
            ticks = ArrayRows(ticks_of_text(rows.read(0, min(1, rows.shape[0]))))
            ticks = ArrayRows(ticks_of_text(rows.read_all()))
        except ValueError as error:
            # Text that does not even begin with a time is no clock, and needs no warning.
            if ticks is not None:
                message = f"{name} in {self._layout.source.url} is not used as the clock: {error} is not a time."
                warnings.warn(message, PotatoWarning, stacklevel=2)
            return None
        clock = Seconds(ticks, TICKS_A_SECOND["ns"])
        # Times that are written in whole seconds do not tell frames apart.
        if measured_fps(clock) is None and self._options.clock_key is None:
            return None
        self.origins["clock"] = f"{name}, as text"
        self.ticks = ticks, TICKS_A_SECOND["ns"]
        return clock

    def _split_clock(self, seconds: str, fraction: str, unit: str) -> Rows | None:
        ticks = SplitTicks(self._signals[seconds].rows, self._signals[fraction].rows, unit)
        if not ticks.is_split():
            return None
        self.origins["clock"] = f"{seconds} and {fraction}"
        self.ticks = ticks, TICKS_A_SECOND[unit]
        return Seconds(*self.ticks)

    def _stated_fps(self) -> float | None:
        return self._named_number(vocabulary.FRAME_RATES) or self._layout.stated_fps()

    def _named_number(self, names: tuple[str, ...]) -> float | None:
        for setting in named(self._outline.settings, names):
            if number := first_positive(setting.value):
                self.origins["rate"] = setting.place
                return number
        return None

    def _find_rate(self, clock: Rows | None) -> Rate:
        if fps := self._stated_fps():
            self.origins.setdefault("rate", f"where {self._layout.name} keeps it")
            return Rate(fps, "stated")
        measured = None if clock is None else measured_fps(clock)
        fps = self._named_number(vocabulary.OTHER_RATES)
        if fps and (meant := self._layout.rate_meant_by(fps)):
            self.origins["rate"] += f", as {self._layout.name} means it"
            if measured is None:
                return meant
            fps = None
        if not fps and (period := self._named_number(vocabulary.PERIODS)):
            settings = self._outline.settings
            is_doubtful = (
                measured is None and named(settings, vocabulary.SUBSTEPS) and not named(settings, ["control_dt"])
            )
            # A period of more than a second is probably not in seconds.
            fps = None if is_doubtful or (measured is None and period > 1) else round(1 / period, 6)
        if fps and fps <= _FASTEST and (measured is None or abs(measured - fps) <= _RATE_TOLERANCE * fps):
            return Rate(fps, "stated")
        self.origins.pop("rate", None)
        assumed = (
            self._layout.assumed_rate(self._outline.group) if measured is None or self._layout.has_fixed_rate else None
        )
        if assumed and (measured is None or abs(measured - assumed.fps) <= _RATE_TOLERANCE * assumed.fps):
            return assumed
        assert measured is not None
        self.origins["rate"] = "the clock"
        return Rate(measured, "timestamps")
