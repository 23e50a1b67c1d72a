// Joins the parts, and keeps the URL in step with the episode and the frame.

import { address, EpisodeApi, getJson, patiently } from "./api.js";
import { Cameras } from "./cameras.js";
import { showAttributes, showFindings, showHeading, showInstruction } from "./details.js";
import { byId } from "./dom.js";
import { Filter } from "./filter.js";
import { drawIcons } from "./icons.js";
import { bindKeys } from "./keys.js";
import { LabelPanel } from "./label-panel.js";
import { Labels } from "./labels.js";
import { Lanes } from "./lanes.js";
import { EpisodeList } from "./list.js";
import { counted } from "./numbers.js";
import { Overview } from "./overview.js";
import { Phases } from "./phases.js";
import { Player } from "./player.js";
import { watchSaving } from "./save-state.js";
import { Span } from "./span.js";
import { theme } from "./theme.js";
import { Timeline } from "./timeline.js";
import { Transport } from "./transport.js";
import { inTurn } from "./turns.js";

// Browsers limit how often a page may change its address.
const ADDRESS_DELAY_MS = 150;

drawIcons();
byId("theme").onclick = () => theme.toggle();
const dataset = await getJson("dataset").catch((error) => {
  showProblem(error);
  throw error;
});
byId("dataset-name").textContent = dataset.name;
byId("dataset-name").title = dataset.url;
byId("dataset-facts").textContent = `${dataset.format} · ${counted(dataset.count, "episode")}`;

const player = new Player();
const span = new Span();
const timeline = new Timeline(player, span);
const transport = new Transport(player);
const cameras = new Cameras(player);
const lanes = new Lanes(span, timeline);
const filter = new Filter(dataset);
const list = new EpisodeList(dataset, filter, choose);
const labels = new Labels(dataset, list.refresh);
const overview = new Overview(dataset, filter, list, labels);
const phases = new Phases(labels, player, span, timeline);
new LabelPanel(dataset, labels, phases, player);
watchSaving(dataset, labels);
bindKeys({ player, span, timeline, lanes, list, labels, phases, opened: () => current?.opened, showOverview: chooseOverview });

/** The open episode: its `row` in the list, its `api`, the promise `opened`, and its description once that has come. */
let current = null;
let addressTimer;
let checkState;

player.watch(() => {
  clearTimeout(addressTimer);
  if (current?.episode && !player.isPlaying) addressTimer = setTimeout(writeAddress, ADDRESS_DELAY_MS);
});
for (const observed of [player, labels]) {
  observed.watch(() => current?.episode && showInstruction(current.episode.instructions, player.frame, labels.label.corrected_instruction));
}
list.watch(() => checkState !== (checkState = list.page.status.state) && loadFindings());
byId("home").onclick = () => inTurn(chooseOverview);
addEventListener("popstate", () => inTurn(followAddress));
inTurn(followAddress);

function writeAddress() {
  history.replaceState(null, "", address("", { episode: current.row.id, frame: player.frame }));
}

async function followAddress() {
  clearTimeout(addressTimer);
  const given = new URLSearchParams(location.search);
  // One episode needs no overview.
  if (given.has("overview") || (!given.has("episode") && !given.has("frame") && dataset.count > 1)) return showOverview();
  try {
    const row = await patiently(() => getJson("entry", given.has("episode") ? { key: given.get("episode") } : {}));
    open(row, Number.parseInt(given.get("frame")) || 0);
  } catch (error) {
    leave(null);
    showProblem(error);
  }
}

function choose(row, frame) {
  history.pushState(null, "", address("", { episode: row.id }));
  open(row, frame);
}

function chooseOverview() {
  if (!overview.isShown) history.pushState(null, "", "?overview");
  showOverview();
}

function showOverview() {
  leave(null);
  overview.show();
}

/** Closes what is open, and makes ready for the episode of `row`, if any. */
function leave(row) {
  current?.api.close();
  current = row && { row, api: new EpisodeApi(row.position) };
  cameras.clear();
  lanes.clear();
  phases.cancel();
  player.load(0, 1, 0);
  document.title = [row?.id, dataset.name, "Potato"].filter(Boolean).join(" · ");
  byId("episode-problem").hidden = true;
  byId("episode").ariaBusy = true;
  document.body.dataset.page = "episode";
  labels.load(row);
  list.reveal(row?.position ?? null);
}

function open(row, frame) {
  leave(row);
  showHeading(row, null);
  showFindings({ episode: [], dataset: [] });
  current.opened = load(current, frame);
  loadFindings();
}

async function load({ row, api }, frame) {
  try {
    const episode = await patiently(() => api.json("episode"));
    api.signal.throwIfAborted();
    current.episode = episode;
    row.instruction ??= episode.instructions.texts[0];
    Object.assign(byId("episode"), { hidden: false, ariaBusy: false });
    showHeading(row, episode);
    showAttributes(episode.attributes);
    span.load(episode.num_frames);
    player.load(episode.num_frames, episode.fps, frame);
    lanes.load(api, episode);
    cameras.load(api, episode.cameras);
    transport.load(api, episode);
    labels.changed();
    return true;
  } catch (error) {
    if (!api.signal.aborted) showProblem(error);
    return false;
  }
}

function loadFindings() {
  current?.api.json("findings").then((findings) => showFindings(findings, (frame) => player.show(frame)), () => {});
}

function showProblem(error) {
  Object.assign(byId("episode-problem"), { hidden: false, textContent: error.message });
  byId("episode").hidden = true;
  document.body.dataset.page = "episode";
  showAttributes([]);
}
