// The play controls, and the readout of frame and time.

import { byId, setText } from "./dom.js";
import { icon } from "./icons.js";
import { clockTime, grouped } from "./numbers.js";
import { SPEEDS } from "./player.js";

export class Transport {
  #times = null;
  #isAssumed = false;

  constructor(player) {
    this.player = player;
    byId("speed").append(...SPEEDS.map((speed) => new Option(`${speed}×`, speed)));
    byId("speed").onchange = ({ target }) => {
      player.setSpeed(Number(target.value));
      target.blur();
    };
    byId("play").onclick = () => player.toggle();
    byId("back").onclick = () => player.step(-1);
    byId("forward").onclick = () => player.step(1);
    byId("frame").onfocus = ({ target }) => {
      player.show(player.frame);
      target.select();
    };
    byId("frame").onchange = ({ target }) => player.show(Number.parseInt(target.value.replaceAll(",", "")) || 0);
    player.watch(() => this.#update());
  }

  async load(api, episode) {
    [this.#times, this.#isAssumed] = [null, episode.fps_is_assumed];
    byId("last-frame").textContent = `/ ${grouped(this.player.last)}`;
    this.#update();
    // A clock that cannot be read leaves the time blank, and is among the findings.
    this.#times = await api.array("times").catch(() => this.#times);
    this.#update();
  }

  #update() {
    const { frame, isPlaying, speed } = this.player;
    const seconds = this.#times?.[frame];
    byId("frame").value = frame;
    byId("speed").value = speed;
    setText(byId("time"), seconds === undefined ? "" : `${this.#isAssumed ? "≈ " : ""}${clockTime(seconds, 3)}`);
    if (byId("play").ariaPressed !== String(isPlaying)) {
      byId("play").ariaPressed = isPlaying;
      byId("play").replaceChildren(icon(isPlaying ? "pause" : "play"));
    }
  }
}
