// The label's controls, and whether it has been saved.

import { byId, element, fill } from "./dom.js";
import { iconButton } from "./icons.js";
import { samePhase } from "./labels.js";
import { grouped } from "./numbers.js";

export class LabelPanel {
  #choices = document.querySelectorAll("#labels [data-key]");
  #listed = null;
  #named = null;

  constructor(dataset, labels, phases, player) {
    Object.assign(this, { labels, phases, player, refusal: dataset.labels_refusal });
    byId("labels-url").textContent = dataset.labels_url;
    for (const button of this.#choices) button.onclick = () => labels.choose(button.dataset.key, button.value);
    byId("note").oninput = ({ target }) => labels.setNote(target.value);
    byId("undo").onclick = () => labels.undo();
    byId("redo").onclick = () => labels.redo();
    byId("retry").onclick = () => labels.saving.send();
    for (const observed of [labels, labels.saving, phases]) observed.watch(() => this.#update());
    this.#update();
  }

  #update() {
    const { label, history } = this.labels;
    byId("labels").disabled = !label || this.refusal !== null;
    for (const button of this.#choices) button.ariaPressed = label?.[button.dataset.key] === button.value;
    if (byId("note").value !== (label?.note ?? "")) byId("note").value = label?.note ?? "";
    byId("undo").disabled = history.done.length === 0;
    byId("redo").disabled = history.undone.length === 0;
    this.#showNames();
    this.#showPhases(label?.phases ?? []);
    this.#showSaving();
  }

  #showSaving() {
    const { problem, unsaved, hasSaved } = this.labels.saving;
    const { notice } = this.labels;
    const state = problem ? "failed" : unsaved ? "saving" : hasSaved && !notice ? "saved" : "ready";
    const words = { failed: "Not saved", saving: "Saving…", saved: "Saved in", ready: notice ? "" : "Labels are saved in" };
    byId("save-state").textContent = this.refusal ?? words[state];
    byId("save-state").dataset.state = state;
    byId("labels-url").hidden = this.refusal !== null || Boolean(notice);
    Object.assign(byId("labels-notice"), { hidden: !notice, textContent: notice });
    byId("retry").hidden = !(problem && unsaved);
    const alert = problem ? `Your change is not saved: ${problem}` : this.labels.problem;
    Object.assign(byId("alert"), { hidden: !alert, textContent: alert });
  }

  #showNames() {
    const { names } = this.labels;
    const chip = (name, index) => {
      const key = index < 9 && element("kbd", {}, `${index + 1}`);
      const button = element("button.small", { onclick: () => this.phases.setNextName(name) }, key, element("span.clipped", {}, name));
      return this.#coloured(button, name);
    };
    // Rebuilt only when they differ, since a button that is replaced loses its click and a field its text.
    if (this.#named !== (this.#named = JSON.stringify(names))) fill(byId("phase-names"), ...names.map(chip));
    names.forEach((name, index) => (byId("phase-names").children[index].ariaPressed = name === this.phases.nextName));
  }

  #showPhases(phases) {
    const list = byId("phase-list");
    if (this.#listed !== (this.#listed = JSON.stringify(phases))) fill(list, ...phases.map((phase) => this.#item(phase)));
    phases.forEach((phase, index) => list.children[index]?.classList.toggle("selected", samePhase(phase, this.phases.selected)));
    byId("phase-hint").hidden = phases.length > 0;
  }

  #item(phase) {
    const name = element("input", { value: phase.name, ariaLabel: "Name of this phase" });
    name.onchange = () => {
      // Later, as a field cannot be replaced while it is losing the focus.
      if (name.value.trim()) setTimeout(() => this.labels.replacePhase(phase, { ...phase, name: name.value.trim() }));
      else name.value = phase.name;
    };
    const visit = () => {
      this.phases.select(phase);
      this.player.show(phase.start);
    };
    const range = `${grouped(phase.start)}–${grouped(phase.stop - 1)}`;
    const frames = element("button.plain.small", { title: "Go to its first frame", onclick: visit }, range);
    const remove = iconButton("close", "Delete this phase", () => this.labels.replacePhase(phase, null));
    return this.#coloured(element("li", {}, element("i"), name, frames, remove), phase.name);
  }

  #coloured(node, name) {
    node.style.setProperty("--colour", this.labels.colour(name));
    return node;
  }
}
