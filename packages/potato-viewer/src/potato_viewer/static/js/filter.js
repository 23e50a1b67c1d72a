// Which episodes are listed, and in what order: the list's controls, and what is selected in the overview.

import { byId, element, fill, Observable } from "./dom.js";
import { icon } from "./icons.js";

export class Filter extends Observable {
  /** By the name of a plot or a code. Each has a `text`, which is an expression unless it has `positions`. */
  selections = new Map();

  constructor(dataset) {
    super();
    byId("show").append(...dataset.splits.map((name) => new Option(`Split: ${name}`, `split:${name}`)));
    byId("search").oninput = byId("where").oninput = () => this.changed();
    byId("show").onchange = byId("sort").onchange = ({ target }) => {
      // A menu that kept the focus would take the next K or arrow key for itself.
      target.blur();
      this.changed();
    };
    byId("descending").onclick = ({ currentTarget: button }) => {
      button.ariaPressed = button.ariaPressed !== "true";
      this.changed();
    };
  }

  /** The parameters of a request for the list. */
  get query() {
    const selections = [...this.selections.values()];
    const [typed, selected] = [byId("where").value.trim(), selections.filter((one) => !one.positions).map((one) => one.text)];
    const where = [typed && selected.length ? `(${typed})` : typed, ...selected].filter(Boolean).join(" and ");
    const query = { search: byId("search").value, show: byId("show").value, where, sort: byId("sort").value };
    const picked = selections.find((one) => one.positions)?.positions;
    return { ...query, ...(picked && { picked }), ...(byId("descending").ariaPressed === "true" && { descending: "" }) };
  }

  /** A `selection` of null takes it back. */
  select(name, selection) {
    if (selection) this.selections.set(name, selection);
    else this.selections.delete(name);
    const chip = ([name, { text }]) =>
      element("button.small", { title: `Remove: ${text}`, ariaPressed: true, onclick: () => this.select(name, null) }, element("span.clipped", {}, text), icon("close"));
    fill(byId("selections"), ...[...this.selections].map(chip));
    this.changed();
  }
}
