// What a numeric lane draws: one series, and perhaps an action over it on the same scale.

import { element, fill } from "./dom.js";
import { envelope } from "./envelope.js";
import { distinct, exact, rowAt } from "./numbers.js";
import { theme } from "./theme.js";

const HEIGHT = 37;
const PIXELS_BETWEEN_DOTS = 12;

export class Plot {
  #chart;
  #faults = [];
  #limits = [0, 1];

  /** Each of `lines` is a series, with the name of its `colour`. Their extremes are written in `axis`. */
  constructor(track, axis, lines, span) {
    Object.assign(this, { axis, lines, span });
    const line = ({ colour, dtype, numbers }) => ({
      facets: [{ scale: "x" }, { scale: "y" }],
      stroke: () => theme.colour(colour),
      // A dense line is drawn much faster when it is one device pixel wide.
      width: numbers.length > span.width ? 1 / uPlot.pxRatio : 1.25,
      paths: this.#paths(dtype),
    });
    const options = {
      mode: 2,
      width: span.width,
      height: HEIGHT,
      padding: [4, 0, 4, 0],
      pxAlign: 0,
      legend: { show: false },
      cursor: { show: false },
      select: { show: false },
      axes: [{ show: false }, { show: false }],
      scales: { x: { time: false, range: () => [span.from, span.to] }, y: { range: () => this.#limits } },
      series: [{}, ...lines.map(line)],
      hooks: { draw: [(chart) => this.#markFaults(chart)] },
    };
    this.#chart = new uPlot(options, this.#data(), track);
  }

  draw() {
    if (this.#chart.width !== this.span.width) this.#chart.setSize({ width: this.span.width, height: HEIGHT });
    this.#chart.setData(this.#data());
  }

  readout(frame) {
    return this.lines.map(({ stored, places, dtype }) => exact(stored[rowAt(places, frame)], dtype));
  }

  close() {
    this.#chart.destroy();
  }

  #data() {
    const { from, to, width } = this.span;
    const drawn = this.lines.map((line) => envelope(line, from, to, width));
    const [low, high] = [Math.min(...drawn.map((one) => one.low)), Math.max(...drawn.map((one) => one.high))];
    const margin = Math.abs(low) || 1;
    this.#limits = low < high ? [low, high] : low === high ? [low - margin, low + margin] : [0, 1];
    this.#faults = drawn.flatMap((one) => one.faults);
    fill(this.axis, ...(low < high ? distinct(high, low) : []).map((limit) => element("span", {}, limit)));
    return [null, ...drawn.map(({ xs, ys }) => [xs, ys])];
  }

  /** Counts and flags hold their value for the whole frame. Close up, each value gets a dot. */
  #paths(dtype) {
    const isStepped = !dtype.startsWith("float");
    return (chart, index) => {
      const [xs, ys] = chart.data[index];
      const stroke = new Path2D();
      const hasDots = this.span.width / xs.length > PIXELS_BETWEEN_DOTS;
      let before = null;
      xs.forEach((place, point) => {
        const here = ys[point] === null ? null : [chart.valToPos(place, "x", true), chart.valToPos(ys[point], "y", true)];
        if (here && before && isStepped) {
          stroke.lineTo((before[0] + here[0]) / 2, before[1]);
          stroke.lineTo((before[0] + here[0]) / 2, here[1]);
        }
        if (here) stroke[before ? "lineTo" : "moveTo"](...here);
        if (here && (hasDots || (!before && ys[point + 1] == null))) {
          stroke.arc(...here, uPlot.pxRatio, 0, 2 * Math.PI);
          stroke.moveTo(...here);
        }
        before = here;
      });
      return { stroke, fill: null, flags: 0 };
    };
  }

  #markFaults({ ctx: context, valToPos }) {
    const width = Math.max(2, this.span.width / this.span.size) * uPlot.pxRatio;
    context.save();
    context.fillStyle = theme.colour("fault");
    for (const place of this.#faults) context.fillRect(valToPos(place, "x", true) - width / 2, 0, width, context.canvas.height);
    context.restore();
  }
}
