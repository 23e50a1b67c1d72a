// Downsampling a series to a minimum and maximum per pixel, so that no spike or gap is lost.

import { countUpTo } from "./numbers.js";

/**
 * The points to draw between the frames `from` and `to`: each pixel's lowest and highest, in their own order.
 * `faults` are the places of values that are not finite. `places` is null where row `i` is frame `i`.
 */
export function envelope({ numbers, places }, from, to, pixels) {
  const rowsUpTo = (place) => (places ? countUpTo(places, place) : Math.floor(place) + 1);
  const stop = Math.min(numbers.length, rowsUpTo(to) + 1);
  const drawn = { xs: [], ys: [], faults: [], low: Infinity, high: -Infinity };
  const placeOf = (row) => (places ? places[row] : row) + 0.5;
  const add = (row) => {
    drawn.xs.push(placeOf(row));
    drawn.ys.push(Number.isFinite(numbers[row]) ? numbers[row] : null);
  };

  for (let row = Math.max(0, rowsUpTo(from) - 2); row < stop; ) {
    const end = Math.min(stop, Math.max(row + 1, rowsUpTo(placeOf(row) - 0.5 + (to - from) / pixels) || 0));
    let low = Infinity;
    let high = -Infinity;
    let lowest = -1;
    let highest = -1;
    let fault = -1;
    for (; row < end; row++) {
      const value = numbers[row];
      if (!Number.isFinite(value)) {
        fault = row;
        continue;
      }
      if (value < low) {
        low = value;
        lowest = row;
      }
      if (value > high) {
        high = value;
        highest = row;
      }
    }
    if (fault >= 0) drawn.faults.push(placeOf(fault));
    add(lowest < 0 ? fault : Math.min(lowest, highest));
    if (lowest !== highest) add(Math.max(lowest, highest));
    drawn.low = Math.min(drawn.low, low);
    drawn.high = Math.max(drawn.high, high);
  }
  return drawn;
}
