// A job's progress: a bar for recordings, the connection status for cameras, or its final frame count.

import { formatCount } from "../lib/format.js";
import { html } from "../lib/html.js";

export function JobProgress({ job }) {
  if (job.finished) return html`<small>${formatCount(job.frames, "frame")}</small>`;
  if (job.progress === null) {
    const disconnectedCount = job.sources.filter((source) => source.state !== "running").length;
    if (disconnectedCount) return html`<small>${formatCount(disconnectedCount, "camera")} not connected</small>`;
    return html`<small>Live, ${job.fps} fps</small>`;
  }
  return html`<progress value=${job.progress} aria-label="Progress" />
    <small>${Math.floor(job.progress * 100)}%${job.fps > 0 && `, ${Math.round(job.fps)} fps`}</small>`;
}
