// One row of the timeline. It holds a plot only while it is in sight.

import { element, fill, setText } from "./dom.js";
import { iconButton } from "./icons.js";
import { Plot } from "./plot.js";
import { TextPlot } from "./text-plot.js";

const COLOURS = { state: "state", action: "action", reward: "reward", flag: "reward" };

export class Lane {
  #track = element("div.track");
  #axis = element("div.axis");
  #readout = element("div.readout");
  #plot = null;
  #opening = null;

  constructor(group, component, { values, span, timeline, onPin, onHide }) {
    Object.assign(this, { group, component, values, span, timeline, name: group.lanes[component] });
    const label = element(
      // A bare number says little without its signal's name.
      /^\d+$/.test(this.name.slice(this.#split)) ? "div.label.numbered" : "div.label",
      { title: this.name },
      element("span.signal.quiet.clipped", {}, element("bdi", {}, this.name.slice(0, this.#split))),
      element("span.component.clipped", {}, element("bdi", {}, this.name.slice(this.#split))),
      group.unit && element("span.unit.quiet", {}, group.unit),
      element("span.spacer"),
      iconButton("close", "Hide this lane", () => onHide(this)),
      iconButton("pin", "Pin or unpin this lane", () => onPin(this)),
      this.#axis,
    );
    this.node = element("div.strip.lane", {}, label, this.#track, this.#readout);
    this.node.dataset.series = this.name;
  }

  /** `overlay` is the action's group and component, or null. */
  async open(overlay) {
    const opening = (this.#opening = Symbol());
    try {
      const make = await this.#fetch(overlay);
      if (opening !== this.#opening) return;
      this.close();
      this.#plot = make();
      this.node.classList.add("drawn");
      this.read();
    } catch (error) {
      if (opening !== this.#opening) return;
      this.close();
      fill(this.#track, element("p.lane-problem.clipped", { title: error.message }, error.message));
    }
  }

  draw() {
    this.#plot?.draw();
  }

  read() {
    for (const [index, text] of this.#plot?.readout(this.timeline.frame).entries() ?? []) {
      setText(this.#readout.children[index] ?? this.#readout.appendChild(element("span.clipped")), text);
    }
  }

  close() {
    this.#plot?.close();
    this.#plot = this.#opening = null;
    this.node.classList.remove("drawn");
    for (const part of [this.#axis, this.#track, this.#readout]) fill(part);
  }

  get #split() {
    return this.name.startsWith(`${this.group.name}.`) ? this.group.name.length + 1 : 0;
  }

  async #fetch(overlay) {
    if (this.group.dtype === "text") {
      const runs = await this.values.texts(this.group);
      return () => new TextPlot(this.#track, runs, this.span);
    }
    const line = async ({ group, component }) => ({
      ...(await this.values.series(group, component)),
      colour: COLOURS[group.role] ?? "other",
    });
    const lines = await Promise.all([this, overlay].filter(Boolean).map(line));
    return () => {
      if (lines[0].places) this.span.include(lines[0].places);
      return new Plot(this.#track, this.#axis, lines, this.span);
    };
  }
}
