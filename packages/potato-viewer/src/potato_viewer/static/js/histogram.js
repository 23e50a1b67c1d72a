// One measure's histogram, with the listed episodes in front of the rest. Dragging across it selects a range.

import { byId, drag, element, fill } from "./dom.js";
import { brief, clamp, counted, distinct } from "./numbers.js";

export class Histogram {
  #bars = element("div.bars");
  #axis = element("div.ends.quiet");
  #edges = [];

  constructor(name, filter) {
    Object.assign(this, { name, filter });
    this.caption = element("figcaption");
    const node = byId("histograms").appendChild(element("figure.histogram", {}, this.caption, this.#bars, this.#axis));
    node.dataset.column = name;
    this.#bars.onpointerdown = (event) => event.button === 0 && this.#press(event);
  }

  show({ definition, edges, median, extremes, all, listed }) {
    // The first and the last bin hold all that lies beyond them.
    this.#edges = [-Infinity, ...edges.slice(1, -1), Infinity];
    this.caption.title = definition;
    fill(this.caption, this.name, element("span.quiet", {}, `median ${brief(median)}`));
    // By the square root, since the lone episode far from the rest is the one to see.
    const bar = (tag, count) => {
      const node = element(tag, { hidden: count === 0 });
      node.style.height = `${100 * Math.sqrt(count / Math.max(...all))}%`;
      return node;
    };
    const bin = (count, index) =>
      element("div", { title: `${counted(count, "episode")}: ${this.#range(index, index).text}` }, bar("i", count), bar("b", listed[index]));
    fill(this.#bars, ...all.map(bin));
    const [low, high] = distinct(Math.max(edges[0], extremes[0]), Math.min(edges.at(-1), extremes[1]));
    fill(this.#axis, element("span", {}, `${extremes[0] < edges[0] ? "≤ " : ""}${low}`), element("span", {}, `${extremes[1] > edges.at(-1) ? "≥ " : ""}${high}`));
    this.#mark(this.filter.selections.get(this.name));
  }

  #range(first, last) {
    const [low, high] = [this.#edges[first], this.#edges[last + 1]];
    const bounds = [low > -Infinity && `${this.name} >= ${low}`, high < Infinity && `${this.name} < ${high}`];
    return { low, high, text: bounds.filter(Boolean).join(" and ") || `${this.name} is not null` };
  }

  #mark(range) {
    [...this.#bars.children].forEach((bin, index) => bin.classList.toggle("selected", this.#edges[index] >= range?.low && this.#edges[index + 1] <= range.high));
  }

  #press(event) {
    const [{ left, width }, count] = [this.#bars.getBoundingClientRect(), this.#bars.children.length];
    const binAt = ({ clientX }) => clamp(Math.floor(((clientX - left) / width) * count), 0, count - 1);
    let range;
    const move = (moved) => this.#mark((range = this.#range(Math.min(binAt(event), binAt(moved)), Math.max(binAt(event), binAt(moved)))));
    // Selecting the same range again takes it back.
    drag(event, move, () => this.filter.select(this.name, range.text === this.filter.selections.get(this.name)?.text ? null : range));
  }
}
