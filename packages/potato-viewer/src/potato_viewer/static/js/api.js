// Requests to the viewer's server.

import { Observable } from "./dom.js";

const RETRY_MS = 1000;
const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

export const address = (path, parameters) => `${path}?${new URLSearchParams(parameters)}`;

/** A failure is an Error with the server's own message and its `status`. */
export async function request(path, parameters = {}, options = {}) {
  const response = await fetch(address(path, parameters), options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The viewer does not answer. Start `potato view` again as before, and leave this page open.");
  });
  if (response.ok) return response;
  const isJson = response.headers.get("Content-Type") === "application/json";
  const message = isJson ? (await response.json()).error : await response.text();
  throw Object.assign(new Error(message), { status: response.status });
}

/** Its `problem` is set while the server does not answer. */
export const connection = Object.assign(new Observable(), { problem: null });

/** Asks again until the server answers, which it may do only after it has been started again. */
export async function patiently(ask) {
  const report = (problem) => connection.problem !== problem && Object.assign(connection, { problem }).changed();
  for (;;) {
    try {
      const answer = await ask();
      report(null);
      return answer;
    } catch (error) {
      if (error.status) report(null);
      if (error.status || error.name === "AbortError") throw error;
      report(error.message);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

export async function getJson(path, parameters, options) {
  return (await request(`api/${path}`, parameters, options)).json();
}

export async function getArray(path, parameters, options) {
  const response = await request(`api/${path}`, parameters, options);
  return new ARRAYS[response.headers.get("Potato-Dtype")](await response.arrayBuffer());
}

/** The requests about one episode, which are all aborted when another is opened. */
export class EpisodeApi {
  #requests = new AbortController();

  constructor(position) {
    this.position = position;
    this.signal = this.#requests.signal;
  }

  json(path, parameters) {
    return getJson(path, this.#with(parameters), { signal: this.signal });
  }

  array(path, parameters) {
    return getArray(path, this.#with(parameters), { signal: this.signal });
  }

  async image(parameters) {
    const response = await request("media", this.#with(parameters), { signal: this.signal });
    return createImageBitmap(await response.blob(), { colorSpaceConversion: "none" });
  }

  videoAddress(stream) {
    return address("media", this.#with({ stream }));
  }

  close() {
    this.#requests.abort();
  }

  #with(parameters) {
    return { episode: this.position, ...parameters };
  }
}
