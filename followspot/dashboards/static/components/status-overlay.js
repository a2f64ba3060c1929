// What covers the frame of a camera or source that has no video. A `source` has a `state`, an
// `error` and the index of its latest `frame`.

import { formatMessage } from "../lib/format.js";
import { html } from "../lib/html.js";

const WAITING_STATE_MESSAGES = {
  queued: "Waiting for a free CPU…",
  connecting: "Connecting to the camera…",
  reconnecting: "No video. Reconnecting…",
  stalled: "No frames are being tracked…",
  writing: "Writing the files…",
  unknown: "Waiting for the server…",
};
export const IDLE_STATE_MESSAGES = { paused: "Paused", failed: "Failed" };

export const isSourceStreaming = (source) => source.state === "running" && source.frame !== null;

/** Return the mode for useLatestSnapshot. Without video, only a camera has a stored snapshot. */
export function getSnapshotMode(source) {
  if (isSourceStreaming(source)) return "poll";
  return source.hasStoredFrame ? "once" : "off";
}

export function StatusOverlay({ source: { state, error } }) {
  const idleMessage = IDLE_STATE_MESSAGES[state];
  return html`<div class="status-overlay" role="status">
    ${!idleMessage && html`<span class="spinner" />`}
    <strong>${idleMessage ?? WAITING_STATE_MESSAGES[state] ?? "Waiting for the first frame…"}</strong>
    ${error && formatMessage(error)}
  </div>`;
}
