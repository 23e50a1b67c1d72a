// The ruler and the playhead, and what the pointer does on the tracks: scrub, hover, zoom and pan.

import { byId, drag, element, fill, Observable, setText } from "./dom.js";
import { grouped } from "./numbers.js";

const TICK_SPACING = 70;

/** It changes when `frame` does. */
export class Timeline extends Observable {
  #hovered = null;
  #followed = null;

  constructor(player, span) {
    super();
    Object.assign(this, { player, span });
    const box = byId("timeline");
    const measure = () => span.measure(byId("ruler").getBoundingClientRect());
    const observer = new ResizeObserver(measure);
    observer.observe(byId("ruler"));
    observer.observe(box);
    box.onpointerdown = (event) => this.#scrub(event);
    box.onpointermove = (event) => this.#hover(onTrack(event) && !player.isScrubbing ? span.frameAt(event) : null);
    box.onpointerleave = () => this.#hover(null);
    box.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    byId("zoom-in").onclick = () => this.zoom(2);
    byId("zoom-out").onclick = () => this.zoom(0.5);
    byId("zoom-fit").onclick = () => span.fit();
    player.watch(() => this.#follow());
    span.watch(() => {
      this.#drawRuler();
      this.#drawLines();
    });
  }

  /** The frame whose values are read out: the one under the pointer, else the player's. */
  get frame() {
    return this.#hovered ?? this.player.frame;
  }

  zoom(factor) {
    this.span.reveal(this.player.frame);
    this.span.zoom(factor, this.player.frame + 0.5);
  }

  #follow() {
    if (this.player.frame === this.#followed) return;
    this.#followed = this.player.frame;
    if (!this.player.isScrubbing) this.span.reveal(this.player.frame);
    this.#hovered = null;
    this.#drawLines();
  }

  #scrub(event) {
    if (event.button !== 0 || !onTrack(event) || event.target.closest("#phase-track")) return;
    this.player.setScrubbing(true);
    drag(
      event,
      (move) => this.player.show(this.span.frameAt(move)),
      () => this.player.setScrubbing(false),
    );
  }

  #hover(frame) {
    if (frame === this.#hovered) return;
    this.#hovered = frame;
    this.#drawLines();
  }

  #wheel(event) {
    const { span } = this;
    const sideways = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) span.zoom(Math.exp(-event.deltaY / 200), span.placeAt(event));
    else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) span.pan((sideways / span.width) * span.size);
    else return;
    event.preventDefault();
  }

  #drawLines() {
    this.#place(byId("playhead"), this.player.frame);
    this.#place(byId("hover-line"), this.#hovered);
    setText(byId("value-heading"), `Value at ${grouped(this.frame)}`);
    this.changed();
  }

  #place(line, frame) {
    const offset = this.span.offset(frame + 0.5);
    line.hidden = frame === null || offset < 0 || offset > this.span.width;
    line.style.transform = `translateX(${Math.round(offset)}px)`;
  }

  #drawRuler() {
    const { span } = this;
    const least = Math.max(1, (span.size / span.width) * TICK_SPACING);
    const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((one) => one >= least);
    const ticks = [];
    for (let frame = Math.floor(span.from / step) * step; frame < span.to; frame += step) {
      const offset = span.offset(frame + 0.5);
      const tick = element("span.tick", {}, offset > span.width - 8 * grouped(frame).length ? "" : grouped(frame));
      tick.style.left = `${Math.round(offset)}px`;
      if (offset >= 0 && frame >= 0 && frame < span.length) ticks.push(tick);
    }
    const thumb = element("i.thumb", { hidden: span.size >= span.whole });
    Object.assign(thumb.style, { left: `${(100 * (span.from - span.start)) / span.whole}%`, width: `${(100 * span.size) / span.whole}%` });
    fill(byId("ruler"), ...ticks, thumb);
  }
}

const onTrack = (event) => event.target.closest(".track") !== null;
