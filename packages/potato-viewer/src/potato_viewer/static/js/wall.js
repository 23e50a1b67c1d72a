// The wall of thumbnails, a page at a time. A card opens its episode, and a finding on it opens that at its frame.

import { address, getJson } from "./api.js";
import { byId, element, fill, Observable } from "./dom.js";
import { episodeLink, labelChip } from "./list.js";
import { grouped } from "./numbers.js";

const CARDS_A_PAGE = 200;

/** It changes when `ticked` does. */
export class Wall extends Observable {
  /** The positions of the cards that are ticked. */
  ticked = new Set();
  #query = null;
  #first = 0;
  /** By position. A card is kept while its row is the same, so that its image is not fetched again. */
  #cards = new Map();

  constructor(list) {
    super();
    this.list = list;
    byId("wall-camera").onchange = () => this.#cards.forEach((card, position) => this.#loadImage(card.image, position));
    byId("wall-back").onclick = () => this.#turnTo(this.#first - CARDS_A_PAGE);
    byId("wall-forward").onclick = () => this.#turnTo(this.#first + CARDS_A_PAGE);
  }

  offer(cameras) {
    fill(byId("wall-camera"), ...cameras.map((name) => new Option(name)));
    byId("wall-camera").hidden = cameras.length < 2;
  }

  async show(query) {
    if (JSON.stringify(query) !== JSON.stringify(this.#query)) {
      [this.#query, this.#first] = [query, 0];
      this.untick();
    }
    await this.#turnTo(this.#first);
  }

  untick() {
    this.ticked.clear();
    for (const box of byId("wall").querySelectorAll("input")) box.checked = false;
    this.changed();
  }

  async #turnTo(first) {
    const query = this.#query;
    const { rows, total } = await getJson("episodes", { ...query, first: (this.#first = Math.max(0, first)), count: CARDS_A_PAGE });
    if (query !== this.#query || first !== this.#first) return;
    if (rows.length === 0 && first > 0) return this.#turnTo(0);
    this.#cards = new Map(rows.map((row) => [row.position, this.#card(row)]));
    const nodes = [...this.#cards.values()].map((card) => card.node);
    if (nodes.length !== byId("wall").children.length || nodes.some((node, index) => node !== byId("wall").children[index])) fill(byId("wall"), ...nodes);
    byId("wall-pages").hidden = total <= CARDS_A_PAGE;
    byId("wall-range").textContent = `${grouped(first + 1)}–${grouped(first + rows.length)} of ${grouped(total)}`;
    byId("wall-back").disabled = first === 0;
    byId("wall-forward").disabled = first + rows.length >= total;
  }

  #card(row) {
    const [earlier, state] = [this.#cards.get(row.position), JSON.stringify(row)];
    if (earlier?.state === state) return earlier;
    const image = earlier?.image ?? this.#loadImage(element("img", { alt: "", loading: "lazy", fetchPriority: "low" }), row.position);
    const link = (selector, frame, ...children) => episodeLink(selector, row, frame, this.list.onChoose, ...children);
    const finding = ({ code, severity, frame }) => link(`a.chip.${severity === "error" ? "bad" : "middling"}`, frame, code);
    const onchange = ({ target }) => {
      this.ticked[target.checked ? "add" : "delete"](row.position);
      this.changed();
    };
    const tick = element("input", { type: "checkbox", ariaLabel: `Tick ${row.id}`, checked: this.ticked.has(row.position), onchange });
    const node = element(
      `div.card${row.label.verdict === "reject" ? ".rejected" : ""}`,
      { title: row.label.corrected_instruction ?? row.instruction ?? row.problem ?? "" },
      link("a.image", null, image),
      element("div", {}, tick, link("a.name.clipped", null, row.id), labelChip(row.label)),
      element("div.found", {}, ...row.findings.map(finding)),
    );
    return { node, image, state };
  }

  #loadImage(image, episode) {
    const stream = byId("wall-camera").value;
    return Object.assign(image, stream ? { src: address("api/thumbnail", { episode, stream }) } : { hidden: true });
  }
}
