// A camera's health in words: its reason, since when, and its next retry.

import { formatDateAndSecond, formatMessage } from "../lib/format.js";
import { html } from "../lib/html.js";

const SINCE_PREFIXES = { running: "Video since", paused: "Paused since" };

export function CameraHealth({ health: { state, reason, since, retry_at: retryTime } }) {
  const phrases = [
    since && `${SINCE_PREFIXES[state] ?? "No video since"} ${formatDateAndSecond(since)}`,
    reason && formatMessage(reason),
    retryTime && `Next attempt at ${new Date(retryTime).toLocaleTimeString()}`,
  ];
  return html`<small class="health ${state}">${phrases.filter(Boolean).join(" · ")}</small>`;
}
