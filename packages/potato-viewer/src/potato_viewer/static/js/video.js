// A stored video, kept in step with the player. Its file may hold other episodes before and after this one.
// A video plays on while the page is busy, so it stays hidden, and only the episode's own frames are copied to a canvas.

import { element } from "./dom.js";
import { clamp } from "./numbers.js";

// Less drift than this is made up by playing a little faster or slower, which is smoother than a seek.
const MAX_DRIFT_SECONDS = 0.25;
// How far the image of a playing video may be ahead of its clock.
const LEAD_SECONDS = 0.05;
// Browsers throw an error for a playback rate outside this range.
const [SLOWEST, FASTEST] = [0.0625, 16];

export class Video {
  node = element("canvas.playing", { hidden: true });
  #rate = 1;
  #seeks = 0;
  #isDrawing = false;
  /** The time of the image on `node`. */
  #drawnAt = NaN;

  /** `timeOf(row)` is when that row is first shown, on the file's clock. `onImage` is called when there may be a new one. */
  constructor(address, timeOf, onImage) {
    Object.assign(this, { timeOf, onImage });
    this.media = element("video", { src: address, muted: true, playsInline: true, preload: "metadata", hidden: true });
    this.media.onloadeddata = this.media.onseeked = onImage;
  }

  get isBehind() {
    return this.media.seeking || this.media.readyState < HTMLMediaElement.HAVE_CURRENT_DATA || this.#isStarved;
  }

  /** Whether the image is that row's or, while playing, close to it. */
  isAt(row, isPlaying) {
    const slack = isPlaying ? this.#mostDrift : 0;
    const isCurrent = isPlaying || this.#drawnAt === this.media.currentTime;
    return isCurrent && this.#drawnAt >= this.timeOf(row) - slack && this.#drawnAt < this.timeOf(row + 1) + slack;
  }

  /** Copies the video's image, if that is new and is surely one of the rows up to `lastRow`. */
  async draw(lastRow, isPlaying) {
    const { media } = this;
    const [time, seeks, end] = [media.currentTime, this.#seeks, this.timeOf(lastRow + 1)];
    const isOwn = () => media.currentTime >= this.timeOf(0) && media.currentTime + isPlaying * LEAD_SECONDS * media.playbackRate < end;
    const isNew = !(Math.abs(time - this.#drawnAt) <= (isPlaying * (end - this.timeOf(lastRow))) / 4);
    if (this.#isDrawing || this.isBehind || !isNew || !isOwn()) return;
    this.#isDrawing = true;
    const image = await createImageBitmap(media).catch(() => null);
    this.#isDrawing = false;
    if (!image) return;
    // The clock is read again, since any amount of time may have passed before the image was taken.
    if (seeks === this.#seeks && isOwn()) {
      if (this.node.width !== image.width || this.node.height !== image.height) Object.assign(this.node, { width: image.width, height: image.height });
      this.node.getContext("2d").drawImage(image, 0, 0);
      this.#drawnAt = time;
    }
    image.close();
    this.onImage();
  }

  follow(row, rowsPerFrame, { isPlaying, isWaiting, place, fps, speed }) {
    const video = this.media;
    if (video.readyState < HTMLMediaElement.HAVE_METADATA) return;
    const [start, length] = [this.timeOf(row), this.timeOf(row + 1) - this.timeOf(row)];
    const drift = start + length * (place % 1) - video.currentTime;
    this.#rate = length * rowsPerFrame * fps * speed;
    const isOff = isPlaying && (Math.abs(drift) > this.#mostDrift || (video.paused && Math.abs(drift) > 2 * length));
    // The middle of a frame, since its very start may round to the frame before.
    const middle = start + length / 2;
    const mustSeek = isOff || (!isPlaying && Math.abs(video.currentTime - middle) > length / 4);
    if (mustSeek && !video.seeking) {
      this.#seeks++;
      video.currentTime = Math.min(middle, video.duration);
    }
    if (!isPlaying || (isWaiting && !this.#isStarved)) return this.pause();
    video.playbackRate = clamp(this.#rate + clamp(2 * drift, -this.#rate / 2, this.#rate / 2), SLOWEST, FASTEST);
    // A pause that comes first rejects the promise, and is no fault.
    if (video.paused && !video.ended) video.play().catch(() => {});
  }

  pause() {
    this.media.pause();
  }

  close() {
    this.media.onerror = this.media.onseeked = this.media.onloadeddata = this.media.onloadedmetadata = null;
    this.media.removeAttribute("src");
    this.media.load();
    this.media.remove();
    this.node.remove();
  }

  get #isStarved() {
    return !this.media.paused && !this.media.ended && this.media.readyState < HTMLMediaElement.HAVE_FUTURE_DATA;
  }

  get #mostDrift() {
    return MAX_DRIFT_SECONDS * Math.max(1, this.#rate);
  }
}
