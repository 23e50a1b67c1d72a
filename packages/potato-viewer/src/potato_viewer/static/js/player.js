// The one clock that cameras, lanes and labels all follow.

import { Observable } from "./dom.js";
import { clamp } from "./numbers.js";

export const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 8];
// After a hidden tab or a busy moment, playing goes on from where it was.
const LONGEST_TICK_MS = 200;

export class Player extends Observable {
  length = 0;
  fps = 1;
  /** In frames, with a fraction while playing. */
  place = 0;
  speed = 1;
  isPlaying = false;
  isScrubbing = false;
  isWaiting = false;
  /** Whether a camera has fallen behind. The clock waits for it, so that all stay in step. */
  mustWait = () => false;
  #animation;

  get frame() {
    return Math.floor(this.place);
  }

  get last() {
    return Math.max(0, this.length - 1);
  }

  load(length, fps, frame) {
    Object.assign(this, { length, fps, isPlaying: false });
    this.seek(frame);
  }

  seek(frame) {
    this.place = clamp(frame, 0, this.last);
    this.changed();
  }

  /** Pauses at a frame. */
  show(frame) {
    this.isPlaying = false;
    this.seek(frame);
  }

  step(by) {
    this.show(this.frame + by);
  }

  setScrubbing(isScrubbing) {
    this.isScrubbing = isScrubbing;
    this.changed();
  }

  setSpeed(speed) {
    this.speed = speed;
    this.changed();
  }

  shiftSpeed(by) {
    this.setSpeed(SPEEDS[SPEEDS.indexOf(this.speed) + by] ?? this.speed);
  }

  toggle() {
    if (this.isPlaying) return this.show(this.frame);
    this.isPlaying = true;
    this.seek(this.frame === this.last ? 0 : this.frame);
    cancelAnimationFrame(this.#animation);
    this.#animation = requestAnimationFrame((now) => this.#tick(now, now));
  }

  #tick(before, now) {
    if (!this.isPlaying) return;
    this.isWaiting = this.mustWait();
    if (!this.isWaiting) this.place += (Math.min(now - before, LONGEST_TICK_MS) / 1000) * this.fps * this.speed;
    if (this.place >= this.last) return this.show(this.last);
    this.changed();
    this.#animation = requestAnimationFrame((next) => this.#tick(now, next));
  }
}
