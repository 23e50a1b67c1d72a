// The open episode's label, with undo. Each edit shows at once and is saved in the background.

import { getJson } from "./api.js";
import { Observable } from "./dom.js";
import { Saving } from "./saving.js";

const BLANK = { phases: [], outcome: "", verdict: "", note: "" };
const TEXTS = ["outcome", "verdict", "note"];
const PHASE_COLOURS = 8;

export const samePhase = (one, other) => one.start === other?.start && one.stop === other.stop && one.name === other.name;

export class Labels extends Observable {
  /** Null until it is known. */
  label = null;
  problem = null;
  /** What the server says while the labels file is not there. */
  notice = null;
  /** Every phase name in use, in the order that gives each its colour and its key. */
  names = [];
  #position = null;
  #histories = new Map();
  #edits = 0;

  constructor(run, onSaved) {
    super();
    this.saving = new Saving(run, (position) => {
      onSaved();
      if (position === this.#position) this.#fetch();
    });
    addEventListener("focus", () => this.#position !== null && this.#fetch());
  }

  get history() {
    if (!this.#histories.has(this.#position)) this.#histories.set(this.#position, { done: [], undone: [] });
    return this.#histories.get(this.#position);
  }

  load(position) {
    [this.#position, this.label] = [position, this.saving.pending(position) ?? null];
    this.changed();
    this.#fetch();
  }

  colour(name) {
    const index = this.names.indexOf(name);
    return `var(--phase-${(index < 0 ? this.names.length : index) % PHASE_COLOURS})`;
  }

  /** Choosing the current value again clears it. */
  choose(key, value) {
    this.#edit({ [key]: this.label?.[key] === value ? "" : value });
  }

  setNote(note) {
    this.#edit({ note });
  }

  /** Takes out `old` and puts in `phase`, either of which may be null. The phases in its way give up those frames. */
  replacePhase(old, phase) {
    if (this.label) this.#edit({ phases: replaced(this.label.phases, old, phase) });
  }

  undo() {
    this.#travel(this.history.done, this.history.undone);
  }

  redo() {
    this.#travel(this.history.undone, this.history.done);
  }

  #edit(changes) {
    const [before, after] = [this.label, { ...this.label, ...changes }];
    if (!before || JSON.stringify(before) === JSON.stringify(after)) return;
    const { done, undone } = this.history;
    const isTyping = "note" in changes;
    done.push({ before: isTyping && done.at(-1)?.isTyping ? { ...before, note: done.pop().before.note } : before, after, isTyping });
    undone.length = 0;
    this.#commit(after);
  }

  /** Reverses one step's own changes, and keeps whatever another tab has done since. */
  #travel(from, to) {
    if (!this.label || from.length === 0) return;
    const { before, after } = from.pop();
    const label = { ...this.label };
    for (const key of TEXTS) if (before[key] !== after[key] && label[key] === after[key]) label[key] = before[key];
    for (const phase of without(after.phases, before.phases)) label.phases = replaced(label.phases, phase, null);
    for (const phase of without(before.phases, after.phases)) {
      if (!label.phases.some((other) => overlap(other, phase))) label.phases = replaced(label.phases, null, phase);
    }
    to.push({ before: this.label, after: label });
    this.#commit(label);
  }

  #commit(label) {
    this.#edits++;
    this.saving.add(this.#position, this.label, label);
    this.#adopt(label, []);
  }

  /** A name keeps its colour and its key for as long as the page is open. */
  #adopt(label, names) {
    this.label = label;
    this.names = [...new Set([...this.names, ...names, ...label.phases.map((phase) => phase.name)])];
    this.changed();
  }

  async #fetch() {
    const [position, edits] = [this.#position, this.#edits];
    try {
      const { label, phase_names, notice } = await getJson("label", { episode: position });
      if (position !== this.#position || edits !== this.#edits) return;
      const { num_frames, ...said } = label;
      [this.problem, this.notice] = [null, notice];
      this.#adopt(this.saving.pending(position) ?? { ...BLANK, ...said }, phase_names);
    } catch (error) {
      this.problem = error.message;
      this.changed();
    }
  }
}

const overlap = (one, other) => one.start < other.stop && other.start < one.stop;

const without = (phases, others) => phases.filter((phase) => !others.some((other) => samePhase(phase, other)));

function replaced(phases, old, phase) {
  const kept = phases.filter((one) => !samePhase(one, old));
  if (!phase) return kept;
  const rests = kept.flatMap((one) =>
    overlap(one, phase) ? [{ ...one, stop: phase.start }, { ...one, start: phase.stop }] : [one],
  );
  return [...rests.filter((one) => one.start < one.stop), phase].sort((one, other) => one.start - other.start);
}
