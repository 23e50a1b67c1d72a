// What a text lane draws: a block for each run of equal texts.

import { element, fill } from "./dom.js";
import { countUpTo } from "./numbers.js";

const NARROWEST_BLOCK = 4;

export class TextPlot {
  constructor(track, runs, span) {
    Object.assign(this, { track, runs, span });
    this.draw();
  }

  draw() {
    const { span } = this;
    const { starts, texts } = this.runs;
    const blocks = [];
    for (let run = Math.max(0, countUpTo(starts, span.from) - 1); starts[run] < span.to; ) {
      const next = Math.max(run + 1, countUpTo(starts, starts[run] + (NARROWEST_BLOCK * span.size) / span.width) - 1);
      const block = element("div.run.clipped", {}, texts[run]);
      if (texts[run] || next > run + 1) blocks.push(span.cover(block, starts[run], starts[next] ?? span.stop));
      run = next;
    }
    fill(this.track, ...blocks);
  }

  readout(frame) {
    return [this.runs.texts[countUpTo(this.runs.starts, frame) - 1] ?? "–"];
  }

  close() {
    fill(this.track);
  }
}
