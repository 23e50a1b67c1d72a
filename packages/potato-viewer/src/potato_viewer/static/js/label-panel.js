// The label's controls.

import { byId, element, fill } from "./dom.js";
import { iconButton } from "./icons.js";
import { samePhase } from "./labels.js";
import { grouped } from "./numbers.js";
import { inTurn } from "./turns.js";

export class LabelPanel {
  #choices = document.querySelectorAll("#labels [data-key]");
  #listed = null;
  #named = null;
  #row = null;

  constructor(dataset, labels, phases, player) {
    Object.assign(this, { labels, phases, player, refusal: dataset.labels_refusal });
    for (const button of this.#choices) {
      // A second click takes the choice back.
      button.onclick = () => inTurn(() => labels.set(button.dataset.key, button.ariaPressed === "true" ? "" : button.value));
    }
    byId("note").oninput = ({ target }) => labels.set("note", target.value);
    byId("correction").oninput = ({ target }) => {
      const text = target.value.trim();
      labels.set("corrected_instruction", text === labels.row.instruction?.trim() ? "" : text);
    };
    byId("correction").onblur = () => this.#update();
    byId("undo").onclick = () => inTurn(() => labels.undo());
    byId("redo").onclick = () => inTurn(() => labels.redo());
    for (const observed of [labels, phases]) observed.watch(() => this.#update());
    this.#update();
  }

  #update() {
    const { label, history } = this.labels;
    byId("labels").disabled = !label || this.refusal !== null;
    for (const button of this.#choices) button.ariaPressed = label?.[button.dataset.key] === button.value;
    if (byId("note").value !== (label?.note ?? "")) byId("note").value = label?.note ?? "";
    byId("undo").disabled = history.done.length === 0;
    byId("redo").disabled = history.undone.length === 0;
    this.#showCorrection();
    this.#showNames();
    this.#showPhases(label?.phases ?? []);
  }

  #showCorrection() {
    const { row, label } = this.labels;
    const [field, corrected] = [byId("correction"), label?.corrected_instruction];
    // A field that is being typed in may be empty for a moment.
    if (this.#row !== (this.#row = row) || field !== document.activeElement) field.value = corrected || (row?.instruction ?? "");
    Object.assign(byId("recorded"), { hidden: !corrected, textContent: `Recorded as: ${row?.instruction || "no instruction"}` });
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
