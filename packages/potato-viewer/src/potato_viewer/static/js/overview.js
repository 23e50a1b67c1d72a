// The first page: the listed episodes at a glance. It follows the list while it is shown.

import { getJson } from "./api.js";
import { Choice } from "./choice.js";
import { Curves } from "./curves.js";
import { byId, element, fill } from "./dom.js";
import { Histogram } from "./histogram.js";
import { counted, grouped } from "./numbers.js";
import { coalesced } from "./turns.js";
import { Wall } from "./wall.js";

export class Overview {
  #histograms = new Map();
  #fields = null;
  #drawnFor = null;
  #refresh = coalesced(() => this.#load());

  constructor(dataset, filter, list, labels) {
    Object.assign(this, { dataset, filter, list });
    this.curves = new Curves(filter);
    this.wall = new Wall(list);
    this.choice = new Choice(dataset, labels, this.wall);
    list.watch(this.#refresh);
  }

  get isShown() {
    return document.body.dataset.page === "overview";
  }

  show() {
    document.body.dataset.page = "overview";
    this.#drawnFor = null;
    this.#refresh();
  }

  async #load() {
    const { query, page } = this.list;
    const state = JSON.stringify([query, page.revision]);
    if (!this.isShown || !query || state === this.#drawnFor) return;
    try {
      this.#fields ??= await this.#loadFields();
      const [figures] = await Promise.all([getJson("overview", query), this.wall.show(query)]);
      this.#drawnFor = state;
      this.#showFigures(figures, page.total);
      this.choice.show(query, page.total, figures.verdicts);
      this.curves.show(figures, page.total);
      byId("overview-problem").hidden = true;
    } catch (error) {
      Object.assign(byId("overview-problem"), { hidden: false, textContent: error.message });
    }
  }

  async #loadFields() {
    const fields = await getJson("fields");
    this.wall.offer(fields.cameras);
    this.curves.offer(fields.series);
    return fields;
  }

  #showFigures({ histograms, codes }, total) {
    const { count } = this.dataset;
    byId("overview-facts").textContent = total === count ? `All ${counted(count, "episode")}` : `${grouped(total)} of ${counted(count, "episode")}`;
    for (const figures of histograms) {
      if (!this.#histograms.has(figures.name)) {
        this.#histograms.set(figures.name, new Histogram(figures.name, this.filter));
        if (figures.name !== "length") byId("sort").append(new Option(`By ${figures.name}`, figures.name));
      }
      this.#histograms.get(figures.name).show(figures);
    }
    fill(byId("codes"), ...codes.map((one) => this.#code(one)));
    byId("codes").parentNode.hidden = codes.length === 0;
  }

  #code({ code, severity, count }) {
    const isOn = this.filter.selections.has(code);
    return element(
      "button.plain",
      { ariaPressed: isOn, title: "List only these", onclick: () => this.filter.select(code, isOn ? null : { text: code }) },
      element(`span.chip.${severity === "error" ? "bad" : "middling"}`, {}, code),
      grouped(count),
    );
  }
}
