// The open episode's label, and verdicts for many, with undo. Each edit shows at once and is saved in the background.

import { getJson, patiently } from "./api.js";
import { Observable } from "./dom.js";
import { Saving } from "./saving.js";

const BLANK = { phases: [], outcome: "", verdict: "", note: "", corrected_instruction: "" };
const TEXTS = ["outcome", "verdict", "note", "corrected_instruction"];
const PHASE_COLOURS = 8;

export const samePhase = (one, other) => one.start === other?.start && one.stop === other.stop && one.name === other.name;

export class Labels extends Observable {
  /** The open episode's row in the list, and its label. Both are null in the overview. */
  row = null;
  label = null;
  problem = null;
  /** What this page knows of each label beyond its row in the list, which may be older. */
  #newer = new Map();
  #histories = new Map();
  /** Goes up whenever a label that is on its way from the server would be out of date. */
  #version = 0;

  constructor(dataset, onSaved) {
    super();
    /** What the server says while the labels file is not there. */
    this.notice = dataset.labels_notice;
    /** Every phase name in use, in the order that gives each its colour and its key. */
    this.names = dataset.phase_names;
    const onSettled = (notice) => {
      this.notice = notice;
      onSaved();
      this.#fetch();
    };
    this.saving = new Saving(dataset.run, onSettled, ({ position }) => this.#newer.delete(position));
    addEventListener("focus", () => this.#fetch());
  }

  /** Each episode has its own, and so has the overview. */
  get history() {
    const position = this.row?.position;
    if (!this.#histories.has(position)) this.#histories.set(position, { done: [], undone: [] });
    return this.#histories.get(position);
  }

  /** The row has the label, so a key that follows at once does not wait for the server. */
  load(row) {
    [this.row, this.label] = [row, row && { ...BLANK, ...row.label, ...this.#newer.get(row.position) }];
    this.changed();
    this.#fetch();
  }

  colour(name) {
    const index = this.names.indexOf(name);
    return `var(--phase-${(index < 0 ? this.names.length : index) % PHASE_COLOURS})`;
  }

  set(key, value) {
    this.#edit({ [key]: value });
  }

  /** Gives a verdict to the `ticked` positions or, with none, to the `total` that fit `query`, as one step to undo. */
  async judge({ query, total, ticked }, verdict) {
    // These may be saved too late for the server's answer.
    const waiting = new Map(this.saving.unsaved.map(({ position, after }) => [position, after.verdict]));
    const listed = await patiently(() => getJson("verdicts", query));
    const hasChanged = ticked.size === 0 && listed.length !== total;
    this.problem = hasChanged ? "No verdict was given, since the list had just changed. Look at it, and try again." : null;
    this.changed();
    const edits = (hasChanged ? [] : listed)
      .map(([position, id, saved]) => ({ position, id, before: { verdict: waiting.get(position) ?? saved }, after: { verdict } }))
      .filter(({ position, before }) => (ticked.size === 0 || ticked.has(position)) && before.verdict !== verdict);
    if (edits.length === 0) return;
    this.history.done.push(edits);
    this.history.undone.length = 0;
    this.#save(edits);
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
    // All that is typed into one field is one step.
    const typed = ["note", "corrected_instruction"].find((key) => key in changes);
    done.push({ before: typed && done.at(-1)?.typed === typed ? { ...before, [typed]: done.pop().before[typed] } : before, after, typed });
    undone.length = 0;
    this.#commit(after);
  }

  /** Reverses one step's own changes, and keeps whatever another tab has done since. */
  #travel(from, to) {
    if (from.length === 0) return;
    if (!this.label) return this.#travelMany(from, to);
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

  /** An episode that has been given another verdict since keeps that. */
  #travelMany(from, to) {
    const standing = from.pop().filter(({ position, after }) => this.#newer.get(position)?.verdict === after.verdict);
    to.push(standing.map((edit) => ({ ...edit, before: edit.after, after: edit.before })));
    this.#save(to.at(-1));
  }

  #commit(label) {
    const [{ position, id }, before] = [this.row, this.label];
    this.#adopt(label, []);
    this.#save([{ position, id, before, after: label }]);
  }

  #save(edits) {
    this.#version++;
    for (const { position, after } of edits) this.#newer.set(position, { ...this.#newer.get(position), ...after });
    this.saving.add(edits);
    this.changed();
  }

  /** A name keeps its colour and its key for as long as the page is open. */
  #adopt(label, names) {
    this.label = label;
    this.names = [...new Set([...this.names, ...names, ...label.phases.map((phase) => phase.name)])];
  }

  async #fetch() {
    const [episode, version] = [this.row?.position, ++this.#version];
    if (!this.row || this.saving.isWaiting(episode)) return;
    try {
      const { label, phase_names, notice } = await getJson("label", { episode });
      if (version !== this.#version) return;
      [this.problem, this.notice] = [null, notice];
      this.#adopt({ ...BLANK, ...label }, phase_names);
      this.#newer.set(episode, this.label);
    } catch (error) {
      if (error.status) this.problem = error.message;
    }
    this.changed();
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
