// The keyboard shortcuts, and their help dialog.

import { byId, element, fill } from "./dom.js";
import { inTurn } from "./turns.js";

/** `opened()` resolves to whether an episode is open, once it has loaded. */
export function bindKeys({ player, span, timeline, lanes, list, labels, phases, opened, showOverview }) {
  // Each key acts on the episode and the frame that the keys before it lead to, even if those are still loading.
  const queued = (action) => (event) => inTurn(() => action(event));
  const loaded = (action) => queued(async (event) => (await opened()) && action(event));
  const step = (by) => loaded((event) => player.step(event.shiftKey ? 10 * by : by));
  const zoom = (factor) => loaded(() => timeline.zoom(factor));
  const set = (key, value) => queued(() => !byId("labels").disabled && labels.set(key, value));
  const name = (index) => [index + 1, () => index in labels.names && phases.setNextName(labels.names[index])];
  const markOut = () => loaded((name) => phases.markOut(name))(phases.nextName);
  const remove = loaded(() => phases.remove());
  const table = [
    ["Space", "Play or pause", { " ": loaded(() => player.toggle()) }],
    ["← →", "One frame, or ten with Shift", { arrowleft: step(-1), arrowright: step(1) }],
    ["Home End", "First or last frame", { home: loaded(() => player.show(0)), end: loaded(() => player.show(player.last)) }],
    ["[ ]", "Slower or faster", { "[": () => player.shiftSpeed(-1), "]": () => player.shiftSpeed(1) }],
    ["+ − 0", "Zoom in, out or to the whole", { "+": zoom(2), "=": zoom(2), "-": zoom(0.5), 0: loaded(() => span.fit()) }],
    ["↑ ↓", "Previous or next episode", { arrowup: queued(() => list.step(-1)), arrowdown: queued(() => list.step(1)) }],
    ["G", "Go to the overview", { g: queued(showOverview) }],
    ["/", "Search episodes", { "/": () => byId("search").select() }],
    ["A", "Lay actions over states", { a: loaded(() => lanes.toggleOverlays()) }],
    ["N", "Name the next phase", { n: () => byId("phase-name").select() }],
    ["1–9", "Take a name that is in use", Object.fromEntries([...Array(9).keys()].map(name))],
    ["I", "Begin a phase at this frame", { i: loaded(() => phases.markIn()) }],
    ["O", "End it here. Without I, it follows the one before", { o: markOut }],
    ["Delete", "Delete the selected phase", { delete: remove, backspace: remove }],
    ["K X", "Keep or reject", { k: set("verdict", "keep"), x: set("verdict", "reject") }],
    ["S P F", "Success, partial or failure", { s: set("outcome", "success"), p: set("outcome", "partial"), f: set("outcome", "failure") }],
    ["Ctrl+Z", "Undo, or redo with Shift", { "ctrl+z": queued((key) => (key.shiftKey ? labels.redo() : labels.undo())), "ctrl+y": queued(() => labels.redo()) }],
    ["Esc", "Leave a field, or drop a mark", { escape: queued(() => phases.cancel()) }],
    ["?", "This sheet", { "?": () => byId("keys").showModal() }],
  ];
  const actions = new Map(table.flatMap(([, , keys]) => Object.entries(keys)));
  explain(table);

  addEventListener("keydown", (event) => {
    const { target, key = "" } = event;
    if (byId("keys").open || event.isComposing) return;
    if (target.matches("input:not([type=checkbox]), textarea, select")) {
      if (key === "Escape" || (key === "Enter" && target.matches("input, #correction"))) {
        event.preventDefault();
        target.blur();
      }
      return;
    }
    // Many keyboards need AltGr for a bracket.
    const isTyped = event.getModifierState("AltGraph") || (event.altKey && "[]".includes(key));
    if (event.altKey && !isTyped) return;
    const action = actions.get(`${!isTyped && (event.ctrlKey || event.metaKey) ? "ctrl+" : ""}${key.toLowerCase()}`);
    // In the overview, these scroll the page and tick a box.
    if (!action || (document.body.dataset.page === "overview" && [" ", "Home", "End"].includes(key))) return;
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
