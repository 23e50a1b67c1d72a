import { element } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const PATHS = {
  play: "M5 3.2v9.6L12.6 8z",
  pause: "M5 3.5h1.5v9H5zM9.5 3.5H11v9H9.5z",
  back: "M10 4L6 8l4 4",
  forward: "M6 4l4 4-4 4",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2 4v8M14 4v8M4.5 8h7M6.5 6l-2 2 2 2M9.5 6l2 2-2 2",
  reverse: "M5 3v10M2.5 10.5L5 13l2.5-2.5M11 13V3M8.5 5.5L11 3l2.5 2.5",
  undo: "M5.5 3L2.5 6l3 3M3 6h6.5a3.5 3.5 0 010 7H7",
  redo: "M10.5 3l3 3-3 3M13 6H6.5a3.5 3.5 0 000 7H9",
  theme: "M13.5 9.5A5.8 5.8 0 016.5 2.5a5.8 5.8 0 107 7z",
  keys: "M1.5 4h13v8h-13zM4.5 6.8h.01M8 6.8h.01M11.5 6.8h.01M5.5 9.5h5",
  pin: "M5.5 2.5h5M6.5 2.5v4L4 9.5h8l-2.5-3v-4M8 9.5V14",
  close: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  grid: "M2.5 2.5h4.5v4.5H2.5zM9 2.5h4.5v4.5H9zM2.5 9h4.5v4.5H2.5zM9 9h4.5v4.5H9z",
  down: "M4.5 6.5L8 10l3.5-3.5",
};

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}

export function iconButton(name, title, onclick) {
  return element(`button.plain.tiny.${name}`, { title, ariaLabel: title, onclick }, icon(name));
}

export function drawIcons() {
  for (const button of document.querySelectorAll("[data-icon]")) {
    button.ariaLabel = button.title;
    button.replaceChildren(icon(button.dataset.icon));
  }
}
