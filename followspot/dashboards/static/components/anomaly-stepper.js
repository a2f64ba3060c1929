// Steps through the moments at which a track is most likely to be wrong.

import { fetchJson } from "../lib/api.js";
import { formatCount, formatTargetName, formatTime } from "../lib/format.js";
import { useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useState } from "../vendor/hooks.js";
import { ErrorMessage } from "./common.js";

const MAX_ANOMALIES = 5000;
/** The scan is the slowest request of the page, so the others go first. */
const LOAD_DELAY_MS = 300;

const isSameAnomaly = (a, b) => ["type", "target", "other", "frame"].every((key) => a[key] === b[key]);

function describeAnomaly({ type, target, other }) {
  const descriptions = {
    redetection: "was found again. Is it the same object?",
    close_pass: `passed close to ${other && formatTargetName(other)}. Did they swap?`,
    low_score: "has a low score. Is its box right?",
  };
  return `${formatTargetName(target)} ${descriptions[type]}`;
}

/** Return the source's first MAX_ANOMALIES `anomalies`. The first load shows each page as it arrives. */
function useAnomalies(jobId, sourceName, reloadKey, isEnabled) {
  const [firstAnomalies, setFirstAnomalies] = useState([]);

  async function loadAnomalies(signal) {
    let anomalies = [];
    let cursor = null;
    do {
      const page = await fetchJson(`/v1/jobs/${jobId}/anomalies`, { source: sourceName, cursor }, signal);
      anomalies = [...anomalies, ...page.items].sort((a, b) => a.frame - b.frame);
      cursor = page.next_cursor;
      setFirstAnomalies(anomalies);
    } while (cursor && anomalies.length < MAX_ANOMALIES);
    return anomalies;
  }

  const { value: anomalies = firstAnomalies, error, isLoading } = useQuery(
    (signal) => (isEnabled ? loadAnomalies(signal) : undefined),
    [reloadKey, isEnabled],
    LOAD_DELAY_MS,
  );
  return { anomalies, error, isLoading: isLoading || !isEnabled };
}

/** Steps from the frame `frameIndex`. `onShow` receives the anomaly to display. Nothing loads until `isEnabled`. */
export function AnomalyStepper({ jobId, source, reloadKey, isEnabled, frameIndex, onShow }) {
  const { anomalies, error, isLoading } = useAnomalies(jobId, source.name, reloadKey, isEnabled);
  const [shownAnomaly, setShownAnomaly] = useState();
  if (error) return html`<${ErrorMessage} error=${error} />`;
  // Several anomalies can share a frame, so the frame alone does not give the position.
  const index = shownAnomaly?.frame === frameIndex ? anomalies.findIndex((anomaly) => isSameAnomaly(anomaly, shownAnomaly)) : -1;
  const previousAnomaly = index < 0 ? anomalies.findLast(({ frame }) => frame < frameIndex) : anomalies[index - 1];
  const nextAnomaly = index < 0 ? anomalies.find(({ frame }) => frame >= frameIndex) : anomalies[index + 1];

  function showAnomaly(anomaly) {
    setShownAnomaly(anomaly);
    onShow(anomaly);
  }

  let text = `${formatCount(anomalies.length, "doubtful moment")} to check`;
  if (!anomalies.length) text = isLoading ? "Looking for doubtful moments…" : "No doubtful moments";
  if (index >= 0) {
    text = html`<small>${index + 1} of ${anomalies.length}, at ${formatTime(shownAnomaly.time, 1)}</small> ${describeAnomaly(shownAnomaly)}`;
  }
  return html`<div class="anomaly-stepper ${anomalies.length ? "has-anomalies" : ""}" role="group" aria-label="Doubtful moments">
    <span class="grow" aria-live="polite">${text}</span>
    <button aria-label="Previous doubtful moment" disabled=${!previousAnomaly} onClick=${() => showAnomaly(previousAnomaly)}>‹</button>
    <button aria-label="Next doubtful moment" disabled=${!nextAnomaly} onClick=${() => showAnomaly(nextAnomaly)}>Next ›</button>
  </div>`;
}
