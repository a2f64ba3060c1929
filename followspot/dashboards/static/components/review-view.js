// The stored results of one source: playback, corrections, timeline, events, counts, heat map and exports.

import { fetchAllItems } from "../lib/api.js";
import { useCorrections } from "../lib/corrections.js";
import { formatCount, formatTargetName } from "../lib/format.js";
import { useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { generateName } from "../lib/operators.js";
import { useMemo, useState } from "../vendor/hooks.js";
import { Card, EmptyState, QueryStatus } from "./common.js";
import { CorrectionPanel } from "./correction-panel.js";
import { AnomalyStepper } from "./anomaly-stepper.js";
import { EventBrowser } from "./event-browser.js";
import { EventCounts } from "./event-counts.js";
import { ExportPanel } from "./export-panel.js";
import { LazyImage } from "./lazy-image.js";
import { Overlay } from "./overlay.js";
import { Player, usePlayback } from "./player.js";
import { Timeline } from "./timeline.js";

const HeatMap = ({ jobId, source, markings, reloadKey }) =>
  html`<${Card} title="Where targets spent their time">
    <div class="viewport">
      <div class="frame" style=${{ "--aspect-ratio": source.width / source.height }}>
        <${LazyImage} path="/v1/jobs/${jobId}/heat" key=${reloadKey} query=${{ source: source.name }} alt="Heat map" />
        <${Overlay} width=${source.width} height=${source.height} shapes=${markings} />
      </div>
    </div>
    ${source.live && html`<small>Video is kept only as clips, if they are on. Click an event to play its clip.</small>`}
  <//>`;

/** Return the name of the smallest of `shapes` whose box contains the point, or null. */
function findTargetAt([pointX, pointY], shapes) {
  const getArea = ({ box: [, , width, height] }) => width * height;
  const hits = shapes.filter(
    ({ box: [x, y, width, height] }) => pointX >= x && pointX <= x + width && pointY >= y && pointY <= y + height,
  );
  return hits.sort((a, b) => getArea(a) - getArea(b))[0]?.name ?? null;
}

/** `markings` are the source's lines and zones. A change of `statusKey` reloads every panel, as does a correction. */
export function ReviewView({ jobId, source: latestSource, markings, reloadKey: statusKey, isTracking }) {
  // The status of a running source is frozen, so that the time axis does not grow during review.
  const { value: source = latestSource } = useQuery(() => latestSource, [statusKey, latestSource.width]);
  const store = useCorrections(jobId, source);
  const reloadKey = `${statusKey} ${store.revision}`;
  const playback = usePlayback(jobId, source, reloadKey);
  const { value: targets, error } = useQuery(
    (signal) => fetchAllItems(`/v1/jobs/${jobId}/targets`, { source: source.name, limit: 5000 }, signal),
    [reloadKey, source.time],
  );
  const targetNames = useMemo(() => targets?.map(({ name }) => name) ?? [], [targets]);
  const [chosenName, setChosenName] = useState(null);
  const selectedName = targetNames.includes(chosenName) ? chosenName : null;
  const [isDrawing, setIsDrawing] = useState(false);
  const [tracksBackward, setTracksBackward] = useState(false);
  if (source.time === null) {
    return html`<div class="card empty-page">
      <${EmptyState} title="There is nothing to review">This source gave no frames.<//>
    </div>`;
  }

  function showTarget({ target, frame }) {
    setChosenName(target);
    playback.seekTo({ frame });
  }

  function addKeyframe({ box }) {
    const isNew = selectedName === null;
    // The target of a pending correction is not in `targets` yet.
    const pendingTargets = store.corrections.map(({ target }) => ({ name: target }));
    const name = selectedName ?? generateName("drawn", [...(targets ?? []), ...pendingTargets]);
    setIsDrawing(false);
    setChosenName(name);
    store.addKeyframe(name, { frame: playback.frame.index, box, create: isNew, backward: tracksBackward });
  }

  const subject = selectedName === null ? "the missed object" : formatTargetName(selectedName);
  const drawingProps = isDrawing
    ? { tool: "box", subject, onDraw: addKeyframe }
    : { onPick: (point) => setChosenName(findTargetAt(point, playback.snapshot.shapes)) };
  const onSeek = source.live ? null : (time) => playback.seekTo({ time });
  const onSelect = source.live ? null : setChosenName;
  const panelProps = { jobId, source, reloadKey };
  const heatMap = html`<${HeatMap} ...${panelProps} markings=${markings} />`;
  const eventCounts = html`<${EventCounts} ...${panelProps} />`;
  const legend =
    targets && html`<small>${formatCount(targets.length, "target")} · <i class="swatch lost" /> lost</small>`;
  return html`<div class="columns review">
      <div class="stack">
        ${source.live
          ? heatMap
          : html`<div class="card">
              <${Player} ...${{ jobId, source, markings, playback, selectedName, drawingProps }} />
              <${AnomalyStepper} ...${panelProps} onShow=${showTarget} isEnabled=${Boolean(playback.snapshot || playback.error)}
                frameIndex=${playback.position.frame ?? playback.snapshot?.frame.index ?? 0} />
            </div>`}
        <${Card} title="Timeline" headerContent=${legend}>
          <${QueryStatus} value=${targets} error=${error} />
          ${targets &&
          html`<${Timeline} ...${{ targets, selectedName, onSeek, onSelect }} duration=${source.time} time=${playback.time} />`}
        <//>
      </div>
      <div class="stack">
        ${!source.live &&
        html`<${CorrectionPanel} ...${{ store, targetNames, selectedName, isTracking, isDrawing, onSelect }}
          frameIndex=${playback.frame?.index} onShow=${showTarget} onToggleDrawing=${() => setIsDrawing(!isDrawing)}>
          ${isDrawing &&
          html`<label class="checkbox">
            <input type="checkbox" checked=${tracksBackward} onChange=${(event) => setTracksBackward(event.target.checked)} />
            Also track back from its first frame
          </label>`}
        <//>`}
        <${EventBrowser} path="/v1/jobs/${jobId}/events" query=${{ source: source.name }} isLive=${source.live}
          isOngoing=${isTracking} reloadKey=${panelProps.reloadKey} onSeek=${onSeek} />
        <${ExportPanel} ...${panelProps} />
      </div>
    </div>
    ${source.live ? eventCounts : html`<div class="equal-columns">${eventCounts}${heatMap}</div>`}`;
}
