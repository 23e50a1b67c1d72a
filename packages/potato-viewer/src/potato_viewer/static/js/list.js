// The episode list. The server searches and sorts, and only the rows in sight are in the page.

import { address, getJson, patiently, request } from "./api.js";
import { byId, element, fill, Observable } from "./dom.js";
import { counted, grouped } from "./numbers.js";
import { coalesced, inTurn } from "./turns.js";

const ROW_HEIGHT = 50;
const MARGIN_ROWS = 20;
// Browsers cannot scroll through much more. A longer list moves by several pixels for each that is scrolled.
const TALLEST = 8e6;
const POLL_MS = 600;

/** It changes whenever a page has come. */
export class EpisodeList extends Observable {
  page = { total: 0, first: 0, rows: [] };
  /** What `page` answers. While an expression is wrong, it is the last that was right. */
  query = null;
  refresh = coalesced(() => this.#load());
  #box = byId("list");
  #rows = byId("list-rows");
  #current = null;
  #refiltered;
  #isFilterNew = false;
  #poll;

  /** `onChoose` gets a row and a frame. */
  constructor(dataset, filter, onChoose) {
    super();
    Object.assign(this, { dataset, filter, onChoose });
    const scan = (parameters) => () => request("api/scan", parameters, { method: "POST" }).finally(this.refresh);
    byId("scan").onclick = scan({});
    byId("scan-deep").onclick = scan({ deep: "" });
    filter.watch(() => {
      [this.#box.scrollTop, this.#isFilterNew] = [0, true];
      this.#refiltered = this.refresh();
    });
    this.#box.onscroll = this.refresh;
    new ResizeObserver(this.refresh).observe(this.#box);
    this.#refiltered = this.refresh();
  }

  /** Marks the open episode, which is null in the overview, and brings it into sight. */
  async reveal(position) {
    [this.#current, this.#isFilterNew] = [position, false];
    for (const row of this.#rows.children) row.ariaCurrent = row.dataset.position === String(position);
    if (position === null) return;
    await this.#refiltered;
    const index = this.page.rows.findIndex((row) => row.position === position);
    const place = index >= 0 ? this.page.first + index : await this.#placeOf(position);
    if (place === null || position !== this.#current) return;
    const [top, inSight] = [this.#topRow(), this.#box.clientHeight / ROW_HEIGHT];
    const wanted = place < top ? place : place + 1 > top + inSight ? place + 1 - inSight : top;
    this.#box.scrollTop = (wanted * ROW_HEIGHT) / this.#scrollRatio();
  }

  /** Opens the episode above or below the open one, or the first: from the overview, or after a filter that leaves it out. */
  async step(by) {
    await this.#refiltered;
    const index = this.page.rows.findIndex((row) => row.position === this.#current);
    const isOutside = this.#current === null || (index < 0 && this.#isFilterNew && (await this.#placeOf(this.#current)) === null);
    const from = isOutside ? {} : { episode: this.#current, ...(by < 0 && { above: "" }) };
    const row = (index >= 0 && this.page.rows[index + by]) || (await patiently(() => getJson("neighbour", { ...this.query, ...from })));
    if (row) this.onChoose(row, 0);
  }

  #placeOf(episode) {
    return getJson("episodes", { ...this.query, episode, count: 0 }).then(({ place }) => place, () => null);
  }

  async #load() {
    clearTimeout(this.#poll);
    const { query } = this.filter;
    const first = Math.max(0, Math.floor(this.#topRow()) - MARGIN_ROWS);
    const count = Math.ceil(this.#box.clientHeight / ROW_HEIGHT) + 2 * MARGIN_ROWS;
    const ask = (query) => patiently(() => getJson("episodes", { ...query, first, count }));
    try {
      this.#show(query, await ask(query));
      byId("list-problem").hidden = true;
    } catch (error) {
      Object.assign(byId("list-problem"), { hidden: false, textContent: error.message });
      await ask(this.query).then((page) => this.#show(this.query ?? {}, page), () => {});
    }
    if (this.page.status?.state === "working") this.#poll = setTimeout(this.refresh, POLL_MS);
  }

  #setLength(total) {
    this.page.total = total;
    this.#rows.style.height = `${Math.min(total * ROW_HEIGHT, TALLEST)}px`;
  }

  #scrollRatio() {
    const [full, inSight] = [this.page.total * ROW_HEIGHT, this.#box.clientHeight];
    return full > TALLEST ? (full - inSight) / (TALLEST - inSight) : 1;
  }

  #topRow() {
    return (this.#box.scrollTop * this.#scrollRatio()) / ROW_HEIGHT;
  }

  #show(query, page) {
    const { status, total } = page;
    const earlier = this.page;
    Object.assign(this, { query, page });
    this.#setLength(total);
    byId("list-status").textContent = byId("list-status").title = status.text;
    byId("list-status").dataset.state = status.state;
    byId("scan").hidden = !["waiting", "failed"].includes(status.state);
    byId("scan-deep").disabled = status.state === "working" || page.is_deep;
    byId("list-total").textContent = total === this.dataset.count ? "" : `${grouped(total)} shown`;
    this.#box.classList.toggle("empty", total === 0);
    // A row that is replaced between a press and its release would lose the click.
    if (JSON.stringify(page.rows) !== JSON.stringify(earlier.rows)) {
      fill(this.#rows, ...page.rows.map((row) => this.#row(row)));
    }
    const top = this.#box.scrollTop + (page.first - this.#topRow()) * ROW_HEIGHT;
    [...this.#rows.children].forEach((row, index) => (row.style.top = `${top + index * ROW_HEIGHT}px`));
    this.changed();
  }

  #row(row) {
    const text = row.label.corrected_instruction ?? row.instruction;
    const instruction = row.problem ?? (text === null ? "…" : text || "No instruction");
    const codes = row.findings.map(({ code }) => code).join(", ");
    const link = episodeLink(
      "a.row",
      row,
      null,
      this.onChoose,
      element(
        "div",
        {},
        element("b.clipped", { title: row.id }, row.id),
        row.splits.some((split) => !row.id.startsWith(`${split}/`)) && element("span.splits.quiet.clipped", {}, row.splits.join(", ")),
        element("span.spacer"),
        row.errors > 0 && element("span.chip.bad", { title: codes }, counted(row.errors, "error")),
        !row.errors && row.warnings > 0 && element("span.chip.middling", { title: codes }, counted(row.warnings, "warning")),
        row.num_frames !== null && element("span.length.quiet", {}, counted(row.num_frames, "frame")),
      ),
      element(
        "div",
        {},
        element(`span.clipped.${text ? "instruction" : "quiet"}`, { title: instruction }, instruction),
        element("span.spacer"),
        labelChip(row.label),
      ),
    );
    link.dataset.position = row.position;
    link.ariaCurrent = row.position === this.#current;
    return link;
  }
}

/** A link that opens an episode in this page, at `frame` unless that is null. */
export function episodeLink(selector, row, frame, onChoose, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    inTurn(() => onChoose(row, frame ?? 0));
  };
  return element(selector, { href: address("", { episode: row.id, ...(frame && { frame }) }), onclick }, ...children);
}

export function labelChip({ verdict, outcome, phases }) {
  const said = [{ keep: "kept", reject: "rejected" }[verdict], outcome, phases && counted(phases.length, "phase")].filter(Boolean);
  const tone = { keep: ".good", reject: ".bad" }[verdict] ?? "";
  return said.length > 0 && element(`span.chip${tone}`, { title: said.join(", ") }, said[0]);
}
