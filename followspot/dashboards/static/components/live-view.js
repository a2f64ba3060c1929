// A running source: its latest frame with that frame's boxes, its targets and its recent events.

import { fetchJson, sendRequest } from "../lib/api.js";
import { formatLag, formatSourceFps, formatTargetName } from "../lib/format.js";
import { useAction, usePolledQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useLatestSnapshot } from "../lib/snapshot.js";
import { useEffect, useRef, useState } from "../vendor/hooks.js";
import { Card, EmptyState, ErrorMessage, StateBadge, TargetSwatch } from "./common.js";
import { ConfirmButton } from "./confirm-button.js";
import { EventList } from "./event-list.js";
import { FrameView } from "./frame-view.js";
import { getSnapshotMode, IDLE_STATE_MESSAGES, isSourceStreaming, StatusOverlay } from "./status-overlay.js";

const EVENT_POLL_INTERVAL_MS = 1000;
const MAX_LISTED_EVENTS = 50;
const MAX_LISTED_TARGETS = 100;

function SourceMetrics({ source }) {
  const metrics = { fps: formatSourceFps(source) };
  if (source.live) {
    metrics.lag = formatLag(source.state === "running" ? source.lag_seconds : null);
    metrics.dropped = source.dropped_frames;
    metrics.reconnects = source.reconnects;
  }
  return html`<dl class="inline numeric">
    ${Object.entries(metrics).map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}
  </dl>`;
}

function TargetList({ targets, isStreaming, onRemove }) {
  const activeState = isStreaming ? "tracking" : "waiting";
  return html`<${Card} title="Targets">
    ${!targets.length && html`<${EmptyState}>Nothing is being followed.<//>`}
    <ul class="list targets">
      ${targets.slice(0, MAX_LISTED_TARGETS).map(
        ({ name, label, isLost }) => html`<li key=${name}>
          <${TargetSwatch} name=${name} />
          <span class="grow">${formatTargetName(name, label)}</span>
          <${StateBadge} state=${isLost ? "lost" : activeState} />
          <${ConfirmButton} class="borderless" aria-label="Drop ${name}" label="✕" confirmLabel="Drop it"
            title="Drop ${formatTargetName(name, label)}?" onConfirm=${() => onRemove(name)}>
            It is no longer followed, and its name cannot be used again. Its trajectory so far stays.
          <//>
        </li>`,
      )}
    </ul>
  <//>`;
}

/** Asks for the name of the box that was just drawn. An empty name lets the server choose one. */
function TargetNameForm({ isPending, onSubmit, onCancel }) {
  const inputRef = useRef();
  useEffect(() => inputRef.current.focus(), []);

  function handleSubmit(event) {
    event.preventDefault();
    onSubmit(inputRef.current.value.trim() || null);
  }

  return html`<form onSubmit=${handleSubmit} onKeyDown=${(event) => event.key === "Escape" && onCancel()}>
    <div class="inline">
      <input ref=${inputRef} class="grow" aria-label="Target name" placeholder="Name (optional)" maxlength="100" autocomplete="off" />
      <button class="primary" disabled=${isPending}>Follow</button>
      <button type="button" onClick=${onCancel}>Cancel</button>
    </div>
  </form>`;
}

/**
 * `basePath` is the route of a job or a camera, and `sourceName` selects one of a job's sources.
 * `markings` are the source's lines and zones. `children` go below the frame.
 */
export function LiveView({ basePath, sourceName, source, markings, children }) {
  // The frame is frozen while the user draws on it, and after a click on Freeze, which sets isPaused.
  const [frozenSnapshot, setFrozenSnapshot] = useState(null);
  const [isPaused, setIsPaused] = useState(false);
  const [drawnBox, setDrawnBox] = useState(null);
  const { runAction, isPending, error } = useAction();
  const isStreaming = isSourceStreaming(source);
  const latestSnapshot = useLatestSnapshot(basePath, sourceName, frozenSnapshot ? "off" : getSnapshotMode(source));
  const snapshot = frozenSnapshot ?? latestSnapshot;
  const eventQuery = { source: sourceName, first: "newest", limit: MAX_LISTED_EVENTS };
  const { value: eventPage } = usePolledQuery(
    (signal) => fetchJson(`${basePath}/events`, eventQuery, signal),
    [],
    EVENT_POLL_INTERVAL_MS,
  );

  function pauseVideo() {
    setFrozenSnapshot(snapshot);
    setIsPaused(true);
  }

  function resumeVideo() {
    setFrozenSnapshot(null);
    setDrawnBox(null);
    setIsPaused(false);
  }

  function handleDrawCancel() {
    setDrawnBox(null);
    if (!isPaused) resumeVideo();
  }

  function addTarget(name) {
    const json = { source: sourceName, name, box: drawnBox, frame: snapshot.frame.index };
    runAction(() => sendRequest(`${basePath}/targets`, { json }).then(resumeVideo));
  }

  function removeTarget(name) {
    const path = `${basePath}/targets/${encodeURIComponent(name)}`;
    runAction(() => sendRequest(path, { method: "DELETE", query: { source: sourceName } }));
  }

  const statusOverlay = !(isStreaming && snapshot) && html`<${StatusOverlay} source=${source} />`;
  // A paused or failed camera has ended its targets, although its last frame had them.
  const targets = (source.state in IDLE_STATE_MESSAGES ? null : snapshot?.targets) ?? [];
  const drawnShapes = drawnBox ? [{ type: "box", name: "new", box: drawnBox, isSelected: true }] : [];
  return html`<div class="columns">
    <div class="stack">
      <div class="card">
        <div class="toolbar">
          <button disabled=${!snapshot || !(isStreaming || isPaused)} onClick=${isPaused ? resumeVideo : pauseVideo}>
            ${isPaused ? "Unfreeze" : "Freeze"}
          </button>
          <span class="grow" />
          <${SourceMetrics} source=${source} />
        </div>
        ${snapshot
          ? html`<${FrameView} frame=${snapshot.frame} tool="box" shapes=${[...markings, ...snapshot.shapes, ...drawnShapes]}
              onDrawStart=${() => setFrozenSnapshot(snapshot)} onDrawCancel=${handleDrawCancel}
              onDraw=${({ box }) => setDrawnBox(box)}
            >${statusOverlay}<//>`
          : html`<div class="viewport blank">${statusOverlay}</div>`}
        ${drawnBox && html`<${TargetNameForm} isPending=${isPending} onSubmit=${addTarget} onCancel=${handleDrawCancel} />`}
        <${ErrorMessage} error=${error} />
      </div>
      ${children}
    </div>
    <div class="stack">
      <${TargetList} targets=${targets} isStreaming=${isStreaming} onRemove=${removeTarget} />
      <${Card} title="Events"><${EventList} events=${eventPage?.items ?? []} isLive=${source.live} /><//>
    </div>
  </div>`;
}
