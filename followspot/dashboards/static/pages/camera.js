// #/cameras/ID/VIEW: one camera's health and actions, and the selected view of it.

import { CameraCounts } from "../components/camera-counts.js";
import { CameraHealth } from "../components/camera-health.js";
import { CameraSettings } from "../components/camera-settings.js";
import { CameraShapeEditor } from "../components/camera-shape-editor.js";
import { Card, EmptyState, ErrorMessage, LinkGroup, QueryStatus, StateBadge } from "../components/common.js";
import { ConfirmButton } from "../components/confirm-button.js";
import { EventBrowser } from "../components/event-browser.js";
import { listTotals } from "../components/event-counts.js";
import { JobNotices } from "../components/job-notices.js";
import { LiveView } from "../components/live-view.js";
import { fetchJson, sendJson, sendRequest } from "../lib/api.js";
import { convertToSource, getCameraPath, invalidateHealth } from "../lib/cameras.js";
import { useAction, usePolledQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { listShapes } from "../lib/operators.js";

const POLL_INTERVAL_MS = 1000;
const VIEW_TITLES = { live: "Live", shapes: "Lines and zones", counts: "Counts", events: "Events", settings: "Settings" };

function CameraActions({ camera, onChange }) {
  const { runAction, isPending, error } = useAction();
  const path = getCameraPath(camera);
  const toggleEnabled = () => sendJson("PATCH", path, { enabled: !camera.enabled }).then(onChange);

  async function removeCamera() {
    await sendRequest(path, { method: "DELETE" });
    location.hash = "#/cameras";
  }

  return html`<div class="actions">
    <${ErrorMessage} error=${error} />
    <button disabled=${isPending} onClick=${() => runAction(toggleEnabled)}>${camera.enabled ? "Pause" : "Resume"}</button>
    <${ConfirmButton} class="danger" disabled=${isPending} label="Remove" title="Remove “${camera.name}”?"
      confirmLabel="Remove for good" onConfirm=${() => runAction(removeCamera)}>
      Its whole history is deleted: counts, events, clips and trajectories. To keep those, pause it instead.
    <//>
  </div>`;
}

function CameraLiveView({ camera }) {
  const markings = listShapes(camera.operators).filter(({ type }) => type !== "mask");
  return html`<${LiveView} basePath=${getCameraPath(camera)} source=${convertToSource(camera)} markings=${markings}>
    <${Card} title="Today">
      <p class="recent-counts">
        ${listTotals(camera.recent_counts).map(({ label, total }) => html`<span><b>${total}</b> ${label}</span>`)}
        ${!markings.length && html`<a href="#/cameras/${camera.id}/shapes">Draw a line or a zone to count</a>`}
      </p>
    <//>
  <//>`;
}

function renderView(view, camera, onSaved) {
  if (view === "shapes") return html`<${CameraShapeEditor} ...${{ camera, onSaved }} />`;
  if (view === "counts") return html`<${CameraCounts} camera=${camera} />`;
  if (view === "events") return html`<${EventBrowser} path="${getCameraPath(camera)}/events" isLive isOngoing />`;
  if (view === "settings") return html`<${CameraSettings} ...${{ camera, onSaved }} />`;
  return html`<${CameraLiveView} camera=${camera} />`;
}

export function CameraPage({ cameraId, view }) {
  const { value, error, reload } = usePolledQuery(
    (signal) => fetchJson(getCameraPath({ id: cameraId }), {}, signal),
    [],
    POLL_INTERVAL_MS,
  );
  if (error?.status === 404) {
    return html`<div class="card empty-page">
      <${EmptyState} title="There is no such camera">It may have been removed. <a class="button" href="#/cameras">All cameras</a><//>
    </div>`;
  }
  if (!value) return html`<${QueryStatus} error=${error} />`;
  const camera = invalidateHealth(value, error);
  return html`<header class="title camera-title">
      <h1>${camera.name}</h1>
      <${StateBadge} state=${camera.health.state} />
      <${CameraHealth} health=${camera.health} />
      <span class="grow" />
      <${CameraActions} camera=${camera} onChange=${reload} />
    </header>
    <${ErrorMessage} error=${error} />
    <${JobNotices} job=${{ ...camera, sources: [camera] }} source=${camera} />
    <${LinkGroup} prefix="#/cameras/${camera.id}/" titles=${VIEW_TITLES} current=${view} />
    <div class="camera-view">${renderView(view, camera, reload)}</div>`;
}
