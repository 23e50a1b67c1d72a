// What can be done with the listed episodes: give them all a verdict, or export them.

import { getJson } from "./api.js";
import { byId, element, fill, setText } from "./dom.js";
import { counted, grouped } from "./numbers.js";
import { coalesced, inTurn } from "./turns.js";

export class Choice {
  /** The query whose count is on show, which may be older than the controls. A verdict goes to that one. */
  #query = null;
  #total = 0;
  #loadCommand = coalesced(() => this.#fetchCommand());

  constructor(dataset, labels, wall) {
    Object.assign(this, { labels, wall, refusal: dataset.labels_refusal });
    for (const button of document.querySelectorAll("#many [value]")) button.onclick = () => this.#judge(button.value);
    byId("undo-many").onclick = () => inTurn(() => labels.undo());
    byId("redo-many").onclick = () => inTurn(() => labels.redo());
    byId("format").onchange = this.#loadCommand;
    byId("copy").onclick = () => {
      getSelection().selectAllChildren(byId("command"));
      // Only a page on localhost or HTTPS has the clipboard.
      navigator.clipboard?.writeText(byId("command").textContent);
    };
    for (const observed of [labels, labels.saving, wall]) observed.watch(() => this.#update());
  }

  show(query, total, { keep, reject }) {
    [this.#query, this.#total] = [query, total];
    byId("verdict-counts").textContent = `${grouped(keep)} kept · ${grouped(reject)} rejected · ${grouped(total - keep - reject)} undecided`;
    this.#update();
    this.#loadCommand();
  }

  #update() {
    const [{ size }, { done, undone }] = [this.wall.ticked, this.labels.history];
    setText(byId("many-heading"), size ? counted(size, "ticked episode") : counted(this.#total, "listed episode"));
    byId("many").disabled = this.refusal !== null || !this.#query;
    // Until every label is in the file, the command would export something else.
    byId("export").inert = this.labels.saving.unsaved.length > 0;
    byId("undo-many").disabled = done.length === 0;
    byId("redo-many").disabled = undone.length === 0;
  }

  #judge(verdict) {
    const shown = { query: this.#query, total: this.#total, ticked: new Set(this.wall.ticked) };
    this.wall.untick();
    inTurn(() => this.labels.judge(shown, verdict));
  }

  async #fetchCommand() {
    const asked = getJson("export", { ...this.#query, format: byId("format").value });
    const { command, count, problem, formats = [] } = await asked.catch((error) => ({ problem: error.message }));
    if (!byId("format").value) fill(byId("format"), ...formats.map((name) => new Option(name)));
    // A line breaks between words, and not after the dashes of an option.
    fill(byId("command"), ...(command?.split(/( )/) ?? []).map((word) => (word.startsWith("--") ? element("span", {}, word) : word)));
    byId("command").hidden = byId("copy").disabled = !command;
    byId("export-facts").textContent = problem ?? `This writes ${counted(count, "episode")}: those listed, unless they are rejected, masked out or have errors.`;
  }
}
