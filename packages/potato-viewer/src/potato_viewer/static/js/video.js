// A stored video, kept in step with the player. Its file may hold other episodes before and after this one.

import { element } from "./dom.js";
import { clamp } from "./numbers.js";

// Less drift than this is made up by playing a little faster or slower, which is smoother than a seek.
const MOST_DRIFT_SECONDS = 0.25;
// Browsers throw an error for a playback rate outside this range.
const [SLOWEST, FASTEST] = [0.0625, 16];

export class Video {
  #rate = 1;

  /** `timeOf(row)` is when that row is first shown, on the file's clock. */
  constructor(address, timeOf) {
    this.timeOf = timeOf;
    this.node = element("video", { src: address, muted: true, playsInline: true, preload: "metadata", hidden: true });
  }

  get isBehind() {
    return this.node.seeking || this.node.readyState < HTMLMediaElement.HAVE_CURRENT_DATA || this.#isStarved;
  }

  /** Whether the picture is that row's or, while playing, close to it. */
  isAt(row, isPlaying) {
    const [slack, now] = [isPlaying ? this.#mostDrift : 0, this.node.currentTime];
    return !this.isBehind && now >= this.timeOf(row) - slack && now < this.timeOf(row + 1) + slack;
  }

  follow(row, rowsPerFrame, { isPlaying, isWaiting, place, fps, speed }) {
    const video = this.node;
    if (video.readyState < HTMLMediaElement.HAVE_METADATA) return;
    const [start, length] = [this.timeOf(row), this.timeOf(row + 1) - this.timeOf(row)];
    const drift = start + length * (place % 1) - video.currentTime;
    this.#rate = length * rowsPerFrame * fps * speed;
    const isOff = isPlaying && (Math.abs(drift) > this.#mostDrift || (video.paused && Math.abs(drift) > 2 * length));
    // The middle of a frame, since its very start may round to the frame before.
    const middle = start + length / 2;
    const mustSeek = isOff || (!isPlaying && Math.abs(video.currentTime - middle) > length / 4);
    if (mustSeek && !video.seeking) video.currentTime = Math.min(middle, video.duration);
    if (!isPlaying || (isWaiting && !this.#isStarved)) return this.pause();
    video.playbackRate = clamp(this.#rate + clamp(2 * drift, -this.#rate / 2, this.#rate / 2), SLOWEST, FASTEST);
    // A pause that comes first rejects the promise, and is no fault.
    if (video.paused && !video.ended) video.play().catch(() => {});
  }

  pause() {
    this.node.pause();
  }

  close() {
    this.node.onerror = this.node.onseeked = this.node.onloadeddata = this.node.onloadedmetadata = null;
    this.node.removeAttribute("src");
    this.node.load();
    this.node.remove();
  }

  get #isStarved() {
    return !this.node.paused && !this.node.ended && this.node.readyState < HTMLMediaElement.HAVE_FUTURE_DATA;
  }

  get #mostDrift() {
    return MOST_DRIFT_SECONDS * Math.max(1, this.#rate);
  }
}
