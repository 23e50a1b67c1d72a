// Arithmetic on frames, and numbers as text.

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export const grouped = (number) => number.toLocaleString("en");

export const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

export const brief = (number, digits = 3) => String(Number(number.toPrecision(digits)));

/** Both numbers, with as few digits as tell them apart. */
export function distinct(...pair) {
  const short = (number, digits) => {
    const isExtreme = number !== 0 && (Math.abs(number) < 1e-3 || Math.abs(number) >= 1e6);
    return isExtreme ? Number(number.toPrecision(digits - 1)).toExponential() : brief(number, digits);
  };
  const digits = [3, 4, 5, 6].find((digits) => short(pair[0], digits) !== short(pair[1], digits)) ?? 3;
  return pair.map((number) => short(number, digits));
}

/** How many of the sorted `values` are at most `limit`. */
export function countUpTo(values, limit) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The row of a field that holds at `frame`. `places` is null unless the field has a clock of its own. */
export const rowAt = (places, frame) => (places ? countUpTo(places, frame + 1e-3) - 1 : frame);

/** The shortest text that reads back as exactly this value of this dtype. */
export function exact(value, dtype) {
  if (value === undefined) return "–";
  if (dtype === "bool") return value ? "true" : "false";
  if ((dtype === "float32" || dtype === "float16") && Number.isFinite(value)) {
    for (let digits = 1; digits <= 9; digits++) {
      if (Math.fround(value.toPrecision(digits)) === value) return brief(value, digits);
    }
  }
  return String(value);
}

export function clockTime(seconds, decimals) {
  const rounded = Number(seconds.toFixed(decimals));
  if (!(rounded >= 60)) return `${rounded.toFixed(decimals)} s`;
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${Math.floor(rounded / 60)}:${rest}`;
}
