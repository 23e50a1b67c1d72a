// An episode's values, fetched a few components at a time, when a lane first needs them.

const VALUES_A_REQUEST = 2e6;

export class Values {
  #asked = new Map();

  constructor(api, numFrames) {
    this.api = api;
    this.block = Math.max(1, Math.floor(VALUES_A_REQUEST / Math.max(1, numFrames)));
  }

  /** `stored` is exact, and `numbers` can be drawn. They differ for 64-bit integers. */
  async series(group, component) {
    const first = component - (component % this.block);
    const count = Math.min(this.block, group.lanes.length - first);
    const [block, places] = await Promise.all([
      this.#once("array", "values", { signal: group.name, first, count }),
      this.#places(group),
    ]);
    const rows = block.length / count;
    const stored = block.subarray((component - first) * rows, (component - first + 1) * rows);
    const numbers = typeof stored[0] === "bigint" ? Float64Array.from(stored, Number) : stored;
    return { stored, numbers, places, dtype: group.dtype };
  }

  async texts(group) {
    const [runs, places] = await Promise.all([this.#once("json", "texts", { signal: group.name }), this.#places(group)]);
    return { texts: runs.texts, starts: places ? runs.starts.map((row) => places[row]) : runs.starts };
  }

  #places(group) {
    return group.has_clock ? this.#once("array", "places", { signal: group.name }) : null;
  }

  #once(kind, path, parameters) {
    const key = JSON.stringify([path, parameters]);
    if (!this.#asked.has(key)) {
      this.#asked.set(key, this.api[kind](path, parameters));
      // A store may recover, so a lane that comes into sight again asks again.
      this.#asked.get(key).catch(() => this.#asked.delete(key));
    }
    return this.#asked.get(key);
  }
}
