// Light or dark: the system's choice, until the user makes one.

import { Observable } from "./dom.js";

const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

class Theme extends Observable {
  #colours = new Map();

  constructor() {
    super();
    system.addEventListener("change", () => this.#apply());
    this.#apply();
  }

  toggle() {
    localStorage.setItem("theme", root.dataset.theme === "dark" ? "light" : "dark");
    this.#apply();
  }

  /** A colour of the style sheet, for a canvas. */
  colour(name) {
    if (!this.#colours.has(name)) this.#colours.set(name, getComputedStyle(root).getPropertyValue(`--${name}`));
    return this.#colours.get(name);
  }

  #apply() {
    root.dataset.theme = localStorage.getItem("theme") ?? (system.matches ? "dark" : "light");
    this.#colours.clear();
    this.changed();
  }
}

export const theme = new Theme();
