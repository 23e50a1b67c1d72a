// Keeping slow work in order.

let last = Promise.resolve();
let waiting = 0;

addEventListener("beforeunload", (event) => waiting > 0 && event.preventDefault());

/** Runs what the user has asked for once all that they asked for earlier is done, however fast they type. */
export function inTurn(action) {
  waiting++;
  last = last.then(action).catch(reportError).finally(() => waiting--);
}

/** A function that runs `work` once at a time, and once more if it was called meanwhile. */
export function coalesced(work) {
  let running = null;
  let isStale = false;
  const run = async () => {
    try {
      while (isStale) {
        isStale = false;
        await work();
      }
    } finally {
      running = null;
    }
  };
  return () => {
    isStale = true;
    return (running ??= run());
  };
}
