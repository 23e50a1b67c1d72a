// One series of many episodes, each stretched to the same width. Dragging a box selects the lines that cross it.

import { getArray } from "./api.js";
import { byId, drag, element, fill } from "./dom.js";
import { clamp, counted, distinct } from "./numbers.js";
import { theme } from "./theme.js";
import { coalesced } from "./turns.js";

const EPISODES_A_REQUEST = 50;
const MARGIN = 4;

export class Curves {
  #canvas = byId("curves");
  #series = [];
  #figures = { drawn: [], rejected: [], behind: [] };
  /** The chosen series' values, by position. */
  #values = new Map();
  #limits = [0, 1];
  #load = coalesced(() => this.#fetchMissing());

  constructor(filter) {
    this.filter = filter;
    byId("series").onchange = () => {
      this.#values = new Map();
      this.#load();
    };
    this.#canvas.onpointerdown = (event) => event.button === 0 && this.#press(event);
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
    theme.watch(() => this.#draw());
  }

  offer(series) {
    this.#series = series;
    fill(byId("series"), ...series.map(({ name }) => new Option(name)));
    byId("curves-part").hidden = series.length === 0;
  }

  show(figures, total) {
    this.#figures = figures;
    const { length } = figures.drawn;
    byId("curves-facts").textContent = `${counted(length, "episode")}${length < total ? ", evenly spread over the list" : ""}`;
    if (this.#series.length) this.#load();
  }

  async #fetchMissing() {
    const [values, figures, { signal, component }] = [this.#values, this.#figures, this.#series[byId("series").selectedIndex]];
    const missing = [...figures.drawn, ...figures.behind].filter((position) => !values.has(position));
    this.#canvas.ariaBusy = true;
    this.#draw();
    while (missing.length && values === this.#values && figures === this.#figures && this.#canvas.clientWidth) {
      const episodes = missing.splice(0, EPISODES_A_REQUEST);
      const rows = await getArray("curves", { signal, component, episodes }).catch(() => null);
      if (!rows) return;
      episodes.forEach((position, index) => {
        const start = (index * rows.length) / episodes.length;
        values.set(position, rows.subarray(start + 1, start + 1 + rows[start]));
      });
      this.#draw();
    }
    this.#canvas.ariaBusy = missing.length > 0;
  }

  /** Wide enough for most episodes. One in other units would flatten the rest, so it runs along the edge. */
  #measure() {
    const finite = [...this.#values.values()].map((values) => values.filter(Number.isFinite)).filter((values) => values.length);
    const [lows, highs] = [Math.min, Math.max].map((pick) => Float64Array.from(finite, (values) => pick(...values)).sort());
    const skipped = Math.floor(finite.length / 10);
    const [low = 0, high = 0] = [lows[skipped], highs.at(-1 - skipped)];
    const reach = (high - low) / 2 || Infinity;
    const limits = [Math.max(lows[0], low - reach), Math.min(highs.at(-1), high + reach)];
    return limits[0] < limits[1] ? limits : [low - 1, high + 1];
  }

  /** A line's points in CSS pixels. `y` is NaN where the value is. */
  #points(position) {
    const [[low, high], { clientWidth: width, clientHeight: height }] = [this.#limits, this.#canvas];
    const values = this.#values.get(position) ?? [];
    return Array.from(values, (value, index) => [
      (width * index) / Math.max(1, values.length - 1),
      MARGIN + (height - 2 * MARGIN) * clamp((high - value) / (high - low), 0, 1),
    ]);
  }

  #draw() {
    const canvas = this.#canvas;
    if (!canvas.clientWidth) return;
    this.#limits = this.#measure();
    fill(byId("curves-axis"), ...distinct(this.#limits[1], this.#limits[0]).map((limit) => element("span", {}, limit)));
    Object.assign(canvas, { width: canvas.clientWidth * devicePixelRatio, height: canvas.clientHeight * devicePixelRatio });
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const { drawn, rejected, behind } = this.#figures;
    const layers = [[behind, "line"], [drawn.filter((one) => !rejected.includes(one)), "state"], [rejected, "bad"]];
    for (const [positions, colour] of layers) {
      const globalAlpha = positions === behind ? 0.8 : clamp(4 / Math.sqrt(drawn.length), 0.5, 1);
      Object.assign(context, { strokeStyle: theme.colour(colour), globalAlpha, lineWidth: 1 / devicePixelRatio });
      for (const position of positions) {
        context.beginPath();
        for (const [x, y] of this.#points(position)) context.lineTo(x, y);
        context.stroke();
      }
    }
  }

  #press(event) {
    const frame = this.#canvas.getBoundingClientRect();
    const span = (one, other, origin, size) => [Math.min(one, other) - 2, Math.max(one, other) + 2].map((edge) => clamp(edge - origin, 0, size));
    let left, right, top, bottom;
    const move = ({ clientX, clientY }) => {
      [left, right] = span(event.clientX, clientX, frame.left, frame.width);
      [top, bottom] = span(event.clientY, clientY, frame.top, frame.height);
      Object.assign(byId("curves-box").style, { left: `${left}px`, top: `${top}px`, width: `${right - left}px`, height: `${bottom - top}px` });
      byId("curves-box").hidden = false;
    };
    const crosses = ([x0, y0], [x1, y1] = [x0 + 1, y0]) => {
      const ys = [Math.max(x0, left), Math.min(x1, right)].map((x) => y0 + ((y1 - y0) * (x - x0)) / (x1 - x0));
      return x1 >= left && x0 <= right && Math.max(...ys) >= top && Math.min(...ys) <= bottom;
    };
    drag(event, move, () => {
      byId("curves-box").hidden = true;
      const positions = this.#figures.drawn.filter((one) => this.#points(one).some((point, index, all) => crosses(point, all[index + 1])));
      this.filter.select("the plot", positions.length ? { positions, text: `${counted(positions.length, "line")} of ${byId("series").value}` } : null);
    });
  }
}
