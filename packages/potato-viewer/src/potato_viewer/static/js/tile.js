// One camera. It plays the stored video where it can. When paused, it shows the frame as Potato decodes it.

import { element, fill } from "./dom.js";
import { brief, rowAt } from "./numbers.js";
import { Stills } from "./stills.js";
import { Video } from "./video.js";

export class Tile {
  aspect = 4 / 3;
  #facts = element("span.facts.quiet");
  #message = element("p.message", {}, "Loading…");
  #screen = element("div.screen");
  #places = null;
  #length = Infinity;
  #stills = null;
  #video = null;
  /** Whether the server can read the stream. A linked video shows without that. */
  #isReadable = false;

  constructor(api, camera, player, onShape) {
    Object.assign(this, { api, player, onShape, name: camera.name });
    // The end of a long name is the part that tells cameras apart.
    const name = element("span.name.clipped", { title: camera.name }, element("bdi", {}, camera.name));
    this.node = element("figure.tile", {}, element("figcaption", {}, name, this.#facts), this.#screen);
    this.node.dataset.stream = camera.name;
    this.#screen.append(this.#message);
    this.#open(camera).catch((error) => this.#say(error.message, true));
  }

  get isBehind() {
    if (this.node.hidden || !this.#stills || !this.#hasRow(this.#row)) return false;
    return this.#video ? this.#video.isBehind : this.#stills.isBehind;
  }

  follow() {
    if (!this.#stills) return;
    const { isPlaying, isScrubbing, frame } = this.player;
    const row = this.#row;
    const byVideo = this.#video && this.#hasRow(row) && (isPlaying || !this.#isReadable);
    if (byVideo) {
      this.#video.follow(row, this.#rowsPerFrame(row), this.player);
      this.#video.draw(Math.min(this.#length - 1, rowAt(this.#places, this.player.last)), isPlaying);
    } else {
      this.#video?.pause();
    }

    if (!this.#hasRow(row)) {
      this.#say("No image at this frame.", false);
    } else if (byVideo && this.#video.isAt(row, isPlaying)) {
      this.#display(this.#video.node, isPlaying ? null : frame);
    } else if (byVideo) {
      delete this.node.dataset.frame;
    } else {
      this.#followByStills(row, isPlaying || isScrubbing);
    }
  }

  close() {
    this.#video?.close();
    this.#stills = this.#video = null;
  }

  get #row() {
    return rowAt(this.#places, this.player.frame);
  }

  #hasRow(row) {
    return row >= 0 && row < this.#length;
  }

  #rowsPerFrame(row) {
    return 1 / (this.#places?.[row + 1] - this.#places?.[row] || 1);
  }

  #followByStills(row, isMoving) {
    const stills = this.#stills;
    stills.want(row, isMoving);
    const isExact = stills.row === row && !stills.isDraft;
    if (stills.problem && (isExact || isMoving)) this.#say(stills.problem, true);
    else if (isExact) this.#display(stills.node, this.player.frame);
    else if (stills.row !== null && isMoving) this.#display(stills.node, null);
    else delete this.node.dataset.frame;
    this.node.classList.toggle("stale", !isMoving && stills.row !== row);
  }

  /** `data-frame` is there only while the image is exactly that frame's. */
  #display(image, frame) {
    for (const child of this.#screen.children) child.hidden = child !== image;
    this.node.classList.remove("broken", "stale");
    if (frame === null) delete this.node.dataset.frame;
    else this.node.dataset.frame = frame;
  }

  #say(text, isProblem) {
    this.#message.textContent = text;
    this.#display(this.#message, null);
    this.node.classList.toggle("broken", isProblem);
  }

  async #open({ name: stream }) {
    const camera = await this.api.json("camera", { stream });
    const places = camera.has_clock ? await this.api.array("places", { stream }) : null;
    this.api.signal.throwIfAborted();
    const scale = camera.scale ? { low: camera.scale[0], high: camera.scale[1] } : {};
    this.#places = places;
    this.#length = camera.length ?? Infinity;
    this.#isReadable = !camera.link;
    this.#stills = new Stills(this.api, { stream, ...scale }, () => this.#onImage());
    this.#screen.append(this.#stills.node);
    if (camera.scale) this.#screen.after(legend(camera));
    if (!camera.link) fill(this.#facts, `${camera.width}×${camera.height} ${camera.encoding}`);
    if (camera.link) this.#addVideo(camera.link, (row) => (camera.start + row) / this.player.fps);
    else this.#setShape(camera);
    this.follow();
    if (camera.link || camera.is_video) await this.#learnTimes(camera);
  }

  async #learnTimes({ link }) {
    const ask = (what) => this.api.array(what, { stream: this.name }).catch(() => null);
    // Only its file says whether a linked video has a clock of its own.
    const [times, places] = await Promise.all([ask("video-times"), link ? ask("places") : null]);
    if (!times?.length || !this.#stills) return;
    this.#places = places ?? this.#places;
    const step = times.length > 1 ? times.at(-1) - times.at(-2) : 1 / this.player.fps;
    const timeOf = (row) => times[row] ?? times.at(-1) + step;
    if (this.#video) this.#video.timeOf = timeOf;
    else this.#addVideo(this.api.videoAddress(this.name), timeOf);
    [this.#length, this.#isReadable] = [times.length, true];
    this.follow();
  }

  #addVideo(address, timeOf) {
    const video = (this.#video = new Video(address, timeOf, () => this.follow()));
    video.media.onloadedmetadata = () => this.#setShape({ width: video.media.videoWidth, height: video.media.videoHeight });
    // This browser lacks the codec, or cannot reach the link. Single frames work everywhere.
    video.media.onerror = () => {
      video.close();
      [this.#video, this.#isReadable] = [null, true];
      this.follow();
    };
    this.#screen.append(video.media, video.node);
  }

  #onImage() {
    if (this.#stills && !this.#stills.problem) this.#setShape(this.#stills.node);
    this.follow();
  }

  #setShape({ width, height }) {
    // Small images show their own pixels, rather than a blur that the robot never saw.
    this.node.classList.toggle("coarse", height < 100);
    if (!(width / height > 0) || width / height === this.aspect) return;
    this.aspect = width / height;
    this.onShape();
  }
}

function legend({ scale: [low, high], colours, unit }) {
  const bar = element("i");
  bar.style.background = `linear-gradient(to right, ${colours.join(", ")})`;
  const title = "The colours of this episode. Black is where nothing was measured.";
  return element("div.legend", { title }, brief(low), bar, `${brief(high)} ${unit ?? ""}`.trim());
}
