// A camera's lines, zones, masks and classes, drawn and edited on its live frame.

import { sendJson } from "../lib/api.js";
import { convertToSource, getCameraPath } from "../lib/cameras.js";
import { useDetector } from "../lib/detector.js";
import { useDraft } from "../lib/draft.js";
import { useAction } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { findOperatorError } from "../lib/operators.js";
import { describePipelineError } from "../lib/pipeline-spec.js";
import { useLatestSnapshot } from "../lib/snapshot.js";
import { useState } from "../vendor/hooks.js";
import { Card, ErrorMessage } from "./common.js";
import { DetectorProgress, FinderForm } from "./finder-form.js";
import { OperatorCanvas } from "./operator-canvas.js";
import { ShapeList } from "./shape-list.js";
import { getSnapshotMode, StatusOverlay } from "./status-overlay.js";

export function CameraShapeEditor({ camera, onSaved }) {
  const [draft, setDraft] = useDraft(`camera.${camera.id}`);
  // The reply to a save is shown until the polled `camera` has caught up with it.
  const [savedCamera, setSavedCamera] = useState(camera);
  const operators = draft ?? (savedCamera.revision > camera.revision ? savedCamera : camera).operators;
  const [selectedId, setSelectedId] = useState(null);
  const { detector, prepareDetector } = useDetector();
  const { runAction, isPending, error } = useAction();
  const source = convertToSource(camera);
  const snapshot = useLatestSnapshot(getCameraPath(camera), undefined, getSnapshotMode(source));

  function discardDraft() {
    setDraft(null);
    setSelectedId(null);
  }

  async function saveOperators() {
    const errorMessage = findOperatorError(operators);
    if (errorMessage) throw new Error(errorMessage);
    await prepareDetector(operators);
    setSavedCamera(await sendJson("PATCH", getCameraPath(camera), { operators }));
    discardDraft();
    onSaved();
  }

  const operatorProps = { operators, selectedId, onChange: setDraft, onSelect: setSelectedId };
  const saveButtons = html`<div class="actions grow">
    ${draft && html`<small role="status">Not saved yet</small><button disabled=${isPending} onClick=${discardDraft}>Discard</button>`}
    <button class="primary" disabled=${!draft || isPending} onClick=${() => runAction(saveOperators)}>Save</button>
  </div>`;
  return html`<${DetectorProgress} detector=${detector} />
    <div class="columns editor">
      <div class="card">
        <${ErrorMessage} error=${draft && error && describePipelineError(error, { operators })} />
        ${snapshot
          ? html`<${OperatorCanvas} ...${operatorProps} frame=${snapshot.frame} overlayShapes=${snapshot.shapes}
              toolbarContent=${saveButtons} />`
          : html`<div class="toolbar">${saveButtons}</div>
              <div class="viewport blank"><${StatusOverlay} source=${source} /></div>`}
      </div>
      <div class="stack">
        <${Card} title="What to follow"><${FinderForm} operators=${operators} detector=${detector} onChange=${setDraft} /><//>
        <${Card} title="What to count"><${ShapeList} ...${operatorProps} detector=${detector} /><//>
      </div>
    </div>`;
}
