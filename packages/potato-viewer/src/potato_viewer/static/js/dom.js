// Elements are built from nodes and never from markup, so a dataset's text stays text.

export const byId = (id) => document.getElementById(id);

/** `element("span.chip.bad", {title}, "text", child)`. Children that are null or false are left out. */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  fill(made, ...children);
  return made;
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter((child) => child != null && child !== false));
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Calls `move` now and for each move until the button is released, and then `end`, with whether it was completed. */
export function drag(event, move, end = () => {}) {
  const listening = new AbortController();
  const finish = (last) => {
    listening.abort();
    end(last.type === "pointerup");
  };
  addEventListener("pointermove", move, listening);
  addEventListener("pointerup", finish, listening);
  addEventListener("pointercancel", finish, listening);
  event.preventDefault();
  document.activeElement?.blur();
  move(event);
}

/** A base class for objects that emit a change event. */
export class Observable {
  #listeners = [];

  watch(listener) {
    this.#listeners.push(listener);
  }

  changed() {
    for (const listener of this.#listeners) listener();
  }
}
