// Loads an event's clip into a video element. A `src` attribute could not send the token.

import { sendRequest } from "./api.js";

// The server's encoder writes H.264 High profile.
const FRAGMENTED_TYPE = 'video/mp4; codecs="avc1.640028"';
const CAN_STREAM = globalThis.MediaSource?.isTypeSupported(FRAGMENTED_TYPE) ?? false;

const waitForEvent = (target, type) => new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));

/** Append the body of `response` to `mediaSource` as it arrives. */
async function appendFragments(mediaSource, response, duration) {
  await waitForEvent(mediaSource, "sourceopen");
  // Without a duration, a seek could not go past the fragments that have arrived.
  mediaSource.duration = duration;
  const sourceBuffer = mediaSource.addSourceBuffer(FRAGMENTED_TYPE);
  const reader = response.body.getReader();
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    sourceBuffer.appendBuffer(chunk.value);
    await waitForEvent(sourceBuffer, "updateend");
  }
  mediaSource.endOfStream();
}

/**
 * Load an event's `clip` into `video`, and resolve once all of it has arrived. A clip that the server
 * must encode can play before then. `onStart` receives the source time of the video's time 0.
 */
export async function loadClipVideo(video, clip, signal, onStart) {
  const response = await sendRequest(clip.url, { query: { stream: CAN_STREAM }, signal });
  const isFragmented = response.headers.has("X-Fragmented");
  const media = isFragmented ? new MediaSource() : await response.blob();
  signal.throwIfAborted();
  const url = URL.createObjectURL(media);
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  onStart(Number(response.headers.get("X-Time")));
  video.src = url;
  if (isFragmented) await appendFragments(media, response, clip.until - clip.since + 1);
}
