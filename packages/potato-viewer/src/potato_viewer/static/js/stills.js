// Single frames from the server, on a canvas. One request runs at a time, and the latest wanted frame is next.

import { element } from "./dom.js";

const PATIENCE_MS = 120;

export class Stills {
  node = element("canvas", { hidden: true });
  /** The row that was last answered, with an image or with `problem`. */
  row = null;
  isDraft = false;
  problem = null;
  #askedAt = null;

  /** `onAnswer` should call `want` again, with whatever is wanted by then. */
  constructor(api, parameters, onAnswer) {
    Object.assign(this, { api, parameters, onAnswer });
  }

  get isBehind() {
    return this.#askedAt !== null && performance.now() - this.#askedAt > PATIENCE_MS;
  }

  /** A draft is quicker, and may be lossy. */
  async want(row, isDraft) {
    if (this.#askedAt !== null || (row === this.row && (isDraft || !this.isDraft))) return;
    this.#askedAt = performance.now();
    try {
      const image = await this.api.image({ ...this.parameters, frame: row, ...(isDraft && { draft: "" }) });
      Object.assign(this.node, { width: image.width, height: image.height });
      this.node.getContext("2d").drawImage(image, 0, 0);
      image.close();
      this.problem = null;
    } catch (error) {
      this.problem = error.message;
    }
    [this.row, this.isDraft, this.#askedAt] = [row, isDraft, null];
    this.onAnswer();
  }
}
