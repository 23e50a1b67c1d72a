// The range of frames that the timeline shows. Frame `i` covers `i` up to `i + 1`.

import { Observable } from "./dom.js";
import { clamp } from "./numbers.js";

const FEWEST_FRAMES = 8;

export class Span extends Observable {
  length = 1;
  from = 0;
  to = 1;
  /** Where the tracks are in the window, in CSS pixels. */
  left = 0;
  width = 1;

  get size() {
    return this.to - this.from;
  }

  load(length) {
    this.length = Math.max(1, length);
    this.fit();
  }

  fit() {
    this.#set(0, this.length);
  }

  /** `anchor` stays where it is. */
  zoom(factor, anchor) {
    const size = clamp(this.size / factor, Math.min(FEWEST_FRAMES, this.length), this.length);
    this.#set(anchor - ((anchor - this.from) * size) / this.size, size);
  }

  pan(frames) {
    this.#set(this.from + frames, this.size);
  }

  /** Scrolls by a page if `frame` is not visible. */
  reveal(frame) {
    if (frame + 0.5 > this.to) this.#set(frame - this.size * 0.1, this.size);
    else if (frame + 0.5 < this.from) this.#set(frame - this.size * 0.9, this.size);
  }

  measure({ left, width }) {
    Object.assign(this, { left, width: Math.max(1, width) });
    this.changed();
  }

  /** How far along the track a place is, in pixels. */
  offset(place) {
    return ((place - this.from) / this.size) * this.width;
  }

  placeAt({ clientX }) {
    return this.from + clamp((clientX - this.left) / this.width, 0, 1) * this.size;
  }

  frameAt(event) {
    return Math.min(Math.floor(this.placeAt(event)), Math.ceil(this.to - 0.5) - 1, this.length - 1);
  }

  /** Stretches an element over the frames `[start:stop]`. */
  cover(node, start, stop) {
    const [left, right] = [start, stop].map((place) => clamp(this.offset(place), -8, this.width + 8));
    Object.assign(node.style, { left: `${left}px`, width: `${Math.max(2, right - left)}px` });
    return node;
  }

  #set(from, size) {
    this.from = clamp(from, 0, this.length - size);
    this.to = this.from + size;
    this.changed();
  }
}
