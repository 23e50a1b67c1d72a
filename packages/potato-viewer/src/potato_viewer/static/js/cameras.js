// The cameras, laid out as large as their space allows.

import { byId, drag, fill } from "./dom.js";
import { clamp } from "./numbers.js";
import { Tile } from "./tile.js";

const GAP = 8;
const CAPTION_HEIGHT = 24;
const NARROWEST = 170;

export class Cameras {
  #box = byId("cameras");
  #tiles = [];
  #enlarged = null;

  constructor(player) {
    this.player = player;
    player.mustWait = () => this.#tiles.some((tile) => tile.isBehind);
    player.watch(() => this.#tiles.forEach((tile) => tile.follow()));
    new ResizeObserver(() => this.#arrange()).observe(this.#box);
    byId("divider").onpointerdown = (event) =>
      drag(event, ({ clientY }) => {
        const height = clamp(clientY - this.#box.getBoundingClientRect().top, 90, innerHeight - 240);
        this.#box.style.height = `${height}px`;
      });
  }

  load(api, cameras) {
    this.#tiles = cameras.map((camera) => new Tile(api, camera, this.player, () => this.#arrange()));
    this.#enlarged = null;
    for (const tile of this.#tiles) {
      tile.node.ondblclick = () => {
        this.#enlarged = this.#enlarged ? null : tile;
        this.#arrange();
      };
    }
    fill(this.#box, ...this.#tiles.map((tile) => tile.node));
    this.#box.hidden = byId("divider").hidden = cameras.length === 0;
    this.#arrange();
  }

  clear() {
    for (const tile of this.#tiles.splice(0)) tile.close();
  }

  /** Tries each number of rows, and takes the one that gives the tallest images. */
  #arrange() {
    const shown = this.#enlarged ? [this.#enlarged] : this.#tiles;
    const [width, height] = [this.#box.clientWidth - 2 * GAP, this.#box.clientHeight - GAP];
    let best = 40;
    for (let perRow = shown.length; perRow > 0; perRow--) {
      const rows = Array.from({ length: Math.ceil(shown.length / perRow) }, (_, row) =>
        shown.slice(row * perRow, (row + 1) * perRow).reduce((sum, tile) => sum + tile.aspect, 0),
      );
      const byWidth = (width - GAP * (perRow - 1) - 1) / Math.max(...rows);
      best = Math.max(best, Math.min(byWidth, height / rows.length - GAP - CAPTION_HEIGHT));
    }
    for (const tile of this.#tiles) {
      tile.node.hidden = !shown.includes(tile);
      tile.node.classList.toggle("narrow", best * tile.aspect < NARROWEST);
      tile.node.style.width = `${Math.floor(best * tile.aspect)}px`;
      tile.node.style.height = `${Math.floor(best) + CAPTION_HEIGHT}px`;
    }
  }
}
