// The episode list. The server searches and sorts, and only the rows in sight are in the page.

import { getJson, request } from "./api.js";
import { byId, element, fill } from "./dom.js";
import { counted, grouped } from "./numbers.js";

const ROW_HEIGHT = 50;
const MARGIN_ROWS = 20;
// Browsers cannot scroll through much more. A longer list moves by several pixels for each that is scrolled.
const TALLEST = 8e6;
const POLL_MS = 600;

export class EpisodeList {
  #box = byId("list");
  #rows = byId("list-rows");
  #page = { total: 0, first: 0, rows: [] };
  #current = null;
  #isLoading = false;
  #isStale = false;
  #poll;

  /** `onChoose` gets a row. `onChecked` is called when the checks have ended. */
  constructor(dataset, onChoose, onChecked) {
    Object.assign(this, { dataset, onChoose, onChecked });
    byId("show").append(...dataset.splits.map((name) => new Option(`Split: ${name}`, `split:${name}`)));
    byId("search").oninput = byId("show").onchange = byId("sort").onchange = () => this.#restart();
    byId("descending").onclick = ({ currentTarget: button }) => {
      button.ariaPressed = button.ariaPressed !== "true";
      this.#restart();
    };
    byId("scan").onclick = () => request("api/scan", {}, { method: "POST" }).finally(() => this.refresh());
    this.#box.onscroll = () => this.refresh();
    new ResizeObserver(() => this.refresh()).observe(this.#box);
  }

  /** One request at a time, and one more if anything changed meanwhile. */
  async refresh() {
    this.#isStale = true;
    if (this.#isLoading) return;
    this.#isLoading = true;
    clearTimeout(this.#poll);
    try {
      while (this.#isStale) {
        this.#isStale = false;
        const first = Math.max(0, Math.floor(this.#topRow()) - MARGIN_ROWS);
        const count = Math.ceil(this.#box.clientHeight / ROW_HEIGHT) + 2 * MARGIN_ROWS;
        this.#show(await this.#ask({ first, count }));
      }
      if (this.#page.status.state === "working") this.#poll = setTimeout(() => this.refresh(), POLL_MS);
    } catch (error) {
      byId("list-status").textContent = byId("list-status").title = error.message;
    } finally {
      this.#isLoading = false;
    }
  }

  /** Marks the open episode, and brings it into sight. */
  async reveal(position) {
    this.#current = position;
    for (const row of this.#rows.children) row.ariaCurrent = row.dataset.position === String(position);
    const { place, total } = await this.#ask({ episode: position, count: 0 });
    if (place === null || position !== this.#current) return;
    this.#setLength(total);
    const [top, inSight] = [this.#topRow(), this.#box.clientHeight / ROW_HEIGHT];
    const wanted = place < top ? place : place + 1 > top + inSight ? place + 1 - inSight : top;
    this.#box.scrollTop = (wanted * ROW_HEIGHT) / this.#scrollRatio();
  }

  /** Opens the episode above or below the open one. */
  async step(by) {
    // At once where the row is known, or a key that follows closely would label the episode that is being left.
    const index = this.#page.rows.findIndex((row) => row.position === this.#current);
    if (index >= 0 && this.#page.rows[index + by]) return this.onChoose(this.#page.rows[index + by]);
    const { place } = await this.#ask({ episode: this.#current, count: 0 });
    const first = place === null ? 0 : place + by;
    const [row] = first < 0 ? [] : (await this.#ask({ first, count: 1 })).rows;
    if (row) this.onChoose(row);
  }

  #ask(parameters) {
    const query = { search: byId("search").value, show: byId("show").value, sort: byId("sort").value };
    if (byId("descending").ariaPressed === "true") query.descending = "";
    return getJson("episodes", { ...query, ...parameters });
  }

  #restart() {
    this.#box.scrollTop = 0;
    this.refresh();
  }

  #setLength(total) {
    this.#page.total = total;
    this.#rows.style.height = `${Math.min(total * ROW_HEIGHT, TALLEST)}px`;
  }

  #scrollRatio() {
    const [full, inSight] = [this.#page.total * ROW_HEIGHT, this.#box.clientHeight];
    return full > TALLEST ? (full - inSight) / (TALLEST - inSight) : 1;
  }

  #topRow() {
    return (this.#box.scrollTop * this.#scrollRatio()) / ROW_HEIGHT;
  }

  #show(page) {
    const { status, total } = page;
    const earlier = this.#page;
    this.#page = page;
    this.#setLength(total);
    if (status.state === "done" && earlier.status?.state !== "done") this.onChecked();
    byId("list-status").textContent = byId("list-status").title = status.text;
    byId("list-status").dataset.state = status.state;
    byId("scan").hidden = status.state !== "waiting";
    byId("list-total").textContent = total === this.dataset.count ? "" : `${grouped(total)} shown`;
    this.#box.classList.toggle("empty", total === 0);
    // A row that is replaced between a press and its release would lose the click.
    if (JSON.stringify(page.rows) !== JSON.stringify(earlier.rows)) {
      fill(this.#rows, ...page.rows.map((row) => this.#row(row)));
    }
    const top = this.#box.scrollTop + (page.first - this.#topRow()) * ROW_HEIGHT;
    [...this.#rows.children].forEach((row, index) => (row.style.top = `${top + index * ROW_HEIGHT}px`));
  }

  #row(row) {
    const instruction = row.problem ?? (row.instruction === null ? "…" : row.instruction || "No instruction");
    const codes = row.codes.join(", ");
    const link = element(
      "a.row",
      { href: `?${new URLSearchParams({ episode: row.id })}`, ariaCurrent: row.position === this.#current },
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
        element(`span.clipped.${row.instruction ? "instruction" : "quiet"}`, { title: instruction }, instruction),
        element("span.spacer"),
        labelChip(row),
      ),
    );
    link.dataset.position = row.position;
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.onChoose(row);
    };
    return link;
  }
}

function labelChip({ verdict, outcome, phases }) {
  const said = [{ keep: "kept", reject: "rejected" }[verdict], outcome, phases && counted(phases, "phase")].filter(Boolean);
  const tone = { keep: ".good", reject: ".bad" }[verdict] ?? "";
  return said.length > 0 && element(`span.chip${tone}`, { title: said.join(", ") }, said[0]);
}
