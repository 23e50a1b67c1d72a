// Joins the parts, and keeps the URL in step with the episode and the frame.

import { address, EpisodeApi, getJson } from "./api.js";
import { Cameras } from "./cameras.js";
import { showAttributes, showFindings, showHeading, showInstruction } from "./details.js";
import { byId } from "./dom.js";
import { drawIcons } from "./icons.js";
import { bindKeys } from "./keys.js";
import { LabelPanel } from "./label-panel.js";
import { Labels } from "./labels.js";
import { Lanes } from "./lanes.js";
import { EpisodeList } from "./list.js";
import { counted } from "./numbers.js";
import { Phases } from "./phases.js";
import { Player } from "./player.js";
import { Span } from "./span.js";
import { theme } from "./theme.js";
import { Timeline } from "./timeline.js";
import { Transport } from "./transport.js";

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
const list = new EpisodeList(dataset, choose, loadFindings);
const labels = new Labels(dataset.run, () => list.refresh());
const phases = new Phases(labels, player, span, timeline);
new LabelPanel(dataset, labels, phases, player);
bindKeys({ player, span, timeline, lanes, list, labels, phases });

/** The open episode: its `row` in the list, its `api`, and its description once that has come. */
let current = null;
let addressTimer;

player.watch(() => {
  clearTimeout(addressTimer);
  if (!current?.episode) return;
  showInstruction(current.episode.instructions, player.frame);
  if (!player.isPlaying) addressTimer = setTimeout(writeAddress, ADDRESS_DELAY_MS);
});
addEventListener("popstate", followAddress);
followAddress();

function writeAddress() {
  history.replaceState(null, "", address("", { episode: current.row.id, frame: player.frame }));
}

async function followAddress() {
  clearTimeout(addressTimer);
  const given = new URLSearchParams(location.search);
  try {
    const row = await getJson("entry", given.has("episode") ? { key: given.get("episode") } : {});
    open(row, Number.parseInt(given.get("frame")) || 0);
  } catch (error) {
    showProblem(error);
  }
}

function choose(row) {
  history.pushState(null, "", address("", { episode: row.id }));
  open(row, 0);
}

async function open(row, frame) {
  current?.api.close();
  const api = new EpisodeApi(row.position);
  current = { row, api };
  cameras.clear();
  lanes.clear();
  phases.cancel();
  player.load(0, 1, 0);
  document.title = `${row.id} · ${dataset.name} · Potato`;
  byId("episode-problem").hidden = true;
  byId("episode").ariaBusy = true;
  showHeading(row, null);
  labels.load(row.position);
  list.reveal(row.position);
  loadFindings();
  try {
    const episode = await api.json("episode");
    api.signal.throwIfAborted();
    current.episode = episode;
    Object.assign(byId("episode"), { hidden: false, ariaBusy: false });
    showHeading(row, episode);
    showAttributes(episode.attributes);
    span.load(episode.num_frames);
    player.load(episode.num_frames, episode.fps, frame);
    lanes.load(api, episode);
    cameras.load(api, episode.cameras);
    transport.load(api, episode);
  } catch (error) {
    if (!api.signal.aborted) showProblem(error);
  }
}

function loadFindings() {
  const api = current?.api;
  api?.json("findings").then(showFindings, () => api.signal.aborted || showFindings({ episode: [], dataset: [] }));
}

function showProblem(error) {
  Object.assign(byId("episode-problem"), { hidden: false, textContent: error.message });
  byId("episode").hidden = true;
  showAttributes([]);
}
