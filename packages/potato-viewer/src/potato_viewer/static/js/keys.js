// The keyboard shortcuts, and their help dialog.

import { byId, element, fill } from "./dom.js";

export function bindKeys({ player, span, timeline, lanes, list, labels, phases }) {
  const leap = (event) => (event.shiftKey ? 10 : 1);
  const choose = (key, value) => () => !byId("labels").disabled && labels.choose(key, value);
  const name = (index) => [index + 1, () => index in labels.names && phases.setNextName(labels.names[index])];
  const table = [
    ["Space", "Play or pause", { " ": () => player.toggle() }],
    ["← →", "One frame, or ten with Shift", { arrowleft: (key) => player.step(-leap(key)), arrowright: (key) => player.step(leap(key)) }],
    ["Home End", "First or last frame", { home: () => player.show(0), end: () => player.show(player.last) }],
    ["[ ]", "Slower or faster", { "[": () => player.shiftSpeed(-1), "]": () => player.shiftSpeed(1) }],
    ["+ − 0", "Zoom in, out or to the whole", { "+": () => timeline.zoom(2), "=": () => timeline.zoom(2), "-": () => timeline.zoom(0.5), 0: () => span.fit() }],
    ["↑ ↓", "Previous or next episode", { arrowup: () => list.step(-1), arrowdown: () => list.step(1) }],
    ["/", "Search episodes", { "/": () => byId("search").select() }],
    ["A", "Lay actions over states", { a: () => lanes.toggleOverlays() }],
    ["N", "Name the next phase", { n: () => byId("phase-name").select() }],
    ["1–9", "Take a name that is in use", Object.fromEntries([...Array(9).keys()].map(name))],
    ["I", "Begin a phase at this frame", { i: () => phases.markIn() }],
    ["O", "End it here. Without I, it follows the one before", { o: () => phases.markOut() }],
    ["Delete", "Delete the selected phase", { delete: () => phases.remove(), backspace: () => phases.remove() }],
    ["K X", "Keep or reject", { k: choose("verdict", "keep"), x: choose("verdict", "reject") }],
    ["S P F", "Success, partial or failure", { s: choose("outcome", "success"), p: choose("outcome", "partial"), f: choose("outcome", "failure") }],
    ["Ctrl+Z", "Undo, or redo with Shift", { "ctrl+z": (key) => (key.shiftKey ? labels.redo() : labels.undo()), "ctrl+y": () => labels.redo() }],
    ["Esc", "Leave a field, or drop a mark", { escape: () => phases.cancel() }],
    ["?", "This sheet", { "?": () => byId("keys").showModal() }],
  ];
  const actions = new Map(table.flatMap(([, , keys]) => Object.entries(keys)));
  explain(table);

  addEventListener("keydown", (event) => {
    const { target, key = "" } = event;
    if (byId("keys").open || event.isComposing) return;
    if (target.matches("input, textarea, select")) {
      if (key === "Escape" || (key === "Enter" && target.matches("input"))) target.blur();
      return;
    }
    // Many keyboards need AltGr for a bracket.
    const isTyped = event.getModifierState("AltGraph") || (event.altKey && "[]".includes(key));
    if (event.altKey && !isTyped) return;
    const action = actions.get(`${!isTyped && (event.ctrlKey || event.metaKey) ? "ctrl+" : ""}${key.toLowerCase()}`);
    if (!action) return;
    event.preventDefault();
    action(event);
  });
  // Shortcuts work again after a click on a control. A control that was reached by Tab keeps the keyboard focus.
  addEventListener("click", (event) => event.detail && event.target.closest("button, a")?.blur(), true);
}

function explain(table) {
  const rows = table.flatMap(([keys, meaning]) => [
    element("dt", {}, ...keys.split(" ").map((key) => element("kbd", {}, key))),
    element("dd", {}, meaning),
  ]);
  fill(byId("keys").querySelector("dl"), ...rows);
  byId("help").onclick = () => byId("keys").showModal();
  byId("keys").onclick = () => byId("keys").close();
}
