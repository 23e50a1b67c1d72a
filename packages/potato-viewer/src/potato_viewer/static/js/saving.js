// Sends edits to the server in order. One that fails stays in the queue, so nothing is lost while the page is open.

import { getJson } from "./api.js";
import { Observable } from "./dom.js";

// Sending these again would not help: the edit clashes with another tab's, or does not fit the episode.
const FINAL_STATUSES = [400, 409];

export class Saving extends Observable {
  problem = null;
  hasSaved = false;
  #queue = [];
  #isSending = false;

  /** `onSettled(position)` is called when an episode has no more edits waiting. */
  constructor(run, onSettled) {
    super();
    Object.assign(this, { run, onSettled });
    addEventListener("beforeunload", (event) => this.#queue.length && event.preventDefault());
  }

  get unsaved() {
    return this.#queue.length;
  }

  /** The label as it will be once its edits are saved. Undefined if none is waiting. */
  pending(position) {
    return this.#queue.findLast((edit) => edit.position === position)?.after;
  }

  add(position, before, after) {
    // The first in the queue may have reached the server, so it stays as it is.
    const last = this.#queue.length > 1 && this.#queue.at(-1);
    if (last?.position === position) last.after = after;
    else this.#queue.push({ position, before, after });
    this.send();
  }

  async send() {
    if (this.#isSending) return;
    [this.#isSending, this.problem] = [true, null];
    this.changed();
    while (this.#queue.length) {
      const { position, before, after } = this.#queue[0];
      const body = JSON.stringify({ before, after, run: this.run });
      try {
        await getJson("label", { episode: position }, { method: "PUT", body });
        this.hasSaved = true;
      } catch (error) {
        this.problem = error.message;
        if (!FINAL_STATUSES.includes(error.status)) break;
      }
      this.#queue.shift();
      if (!this.pending(position)) this.onSettled(position);
    }
    this.#isSending = false;
    this.changed();
  }
}
