// A source's corrections, newest first, each with a button that undoes it.

import { describeCorrection } from "../lib/corrections.js";
import { formatMessage } from "../lib/format.js";
import { html } from "../lib/html.js";

const UNDO_LABELS = { applied: "Undo", pending: "Cancel", failed: "Dismiss" };

function CorrectionRow({ correction, isDisabled, pendingText, onShow, onUndo }) {
  const { state, error, can_undo: canUndo } = correction;
  const description = describeCorrection(correction);
  const RowTag = correction.frame === null ? "div" : "button";
  return html`<li>
    ${state === "pending" && html`<span class="spinner" />`}
    <${RowTag} class="row grow" onClick=${correction.frame === null ? undefined : onShow}><span>
      ${description}
      ${state === "pending" && html`<small>${pendingText}</small>`}
      ${state === "failed" && html`<small class="danger">${formatMessage(error)}</small>`}
    </span><//>
    <button disabled=${isDisabled || !canUndo} aria-label="${UNDO_LABELS[state]}: ${description}" onClick=${onUndo}
      title=${canUndo ? undefined : "Undo the later corrections of this target first"}>${UNDO_LABELS[state]}</button>
  </li>`;
}

/** `isTracking` says that the source is still running, which pending corrections wait for. */
export function CorrectionHistory({ corrections, isDisabled, isTracking, onShow, onUndo }) {
  const pendingText = isTracking ? "Applies when tracking has finished" : "Tracking again…";
  return html`<ul class="list correction-history" aria-label="Corrections">
    ${corrections.map(
      (correction) => html`<${CorrectionRow} key=${correction.id} ...${{ correction, isDisabled, pendingText }}
        onShow=${() => onShow(correction)} onUndo=${() => onUndo(correction)} />`,
    )}
  </ul>`;
}
