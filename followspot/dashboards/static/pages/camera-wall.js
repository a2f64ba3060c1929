// #/ and #/cameras: every camera's snapshot, health and counts for today.

import { CameraHealth } from "../components/camera-health.js";
import { EmptyState, ErrorMessage, QueryStatus, StateBadge } from "../components/common.js";
import { listTotals } from "../components/event-counts.js";
import { LazyImage } from "../components/lazy-image.js";
import { fetchJson } from "../lib/api.js";
import { getCameraPath, invalidateHealth } from "../lib/cameras.js";
import { usePolledQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";

const POLL_INTERVAL_MS = 2000;
const SNAPSHOT_QUERY = { longest: 640 };
const MAX_LISTED_TOTALS = 4;
const HEALTHY_STATES = ["running", "paused"];

/** Today's crossings and entries, or else the number of new targets. */
function RecentCounts({ items }) {
  const totals = listTotals(items);
  const shapeTotals = totals.filter(({ type }) => type === "crossed" || type === "enter");
  const listedTotals = shapeTotals.length ? shapeTotals : totals;
  const omittedCount = listedTotals.length - MAX_LISTED_TOTALS;
  return (
    totals.length > 0 &&
    html`<p class="recent-counts">
      <small>Today</small>
      ${listedTotals.slice(0, MAX_LISTED_TOTALS).map(({ label, total }) => html`<span><b>${total}</b> ${label}</span>`)}
      ${omittedCount > 0 && html`<small>and ${omittedCount} more</small>`}
    </p>`
  );
}

function CameraTile({ camera }) {
  const { state } = camera.health;
  const snapshotPath = camera.frame === null ? null : `${getCameraPath(camera)}/snapshot`;
  return html`<li>
    <a class="card camera-tile ${state}" href="#/cameras/${camera.id}">
      <${LazyImage} class="camera-picture" path=${snapshotPath} query=${SNAPSHOT_QUERY} alt=""
        refreshMs=${state === "running" ? POLL_INTERVAL_MS : null}>${!snapshotPath && "No picture yet"}<//>
      <header><h2>${camera.name}</h2><${StateBadge} state=${state} /></header>
      <${CameraHealth} health=${camera.health} />
      <${RecentCounts} items=${camera.recent_counts} />
    </a>
  </li>`;
}

export function CameraWallPage() {
  const { value: list, error } = usePolledQuery((signal) => fetchJson("/v1/cameras", {}, signal), [], POLL_INTERVAL_MS);
  if (!list) return html`<${QueryStatus} error=${error} />`;
  const addLink = html`<a class="button primary" href="#/cameras/new">Add a camera</a>`;
  if (!list.items.length) {
    return html`<${ErrorMessage} error=${error} />
      <div class="card empty-page">
        <${EmptyState} title="There are no cameras yet">
          Add one to follow and count what passes it, or start with a recording.
          <div class="inline wrap">${addLink}<a class="button" href="#/new">Analyse a recording</a></div>
        <//>
      </div>`;
  }
  const unhealthyCount = list.items.filter(({ health }) => !HEALTHY_STATES.includes(health.state)).length;
  return html`<header class="title">
      <h1>Cameras</h1>
      ${!error && unhealthyCount > 0 && html`<span class="danger">${unhealthyCount} without video</span>`}
      <span class="grow" />
      ${addLink}
    </header>
    <${ErrorMessage} error=${error} />
    <ul class="camera-wall">
      ${list.items.map((camera) => html`<${CameraTile} key=${camera.id} camera=${invalidateHealth(camera, error)} />`)}
    </ul>`;
}
