// The corrections of the selected target: keyframes at the displayed frame, and rename, merge, split and delete.

import { formatTargetName } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLayoutEffect, useMemo, useRef, useState } from "../vendor/hooks.js";
import { Card, ErrorMessage, TargetSwatch } from "./common.js";
import { CorrectionHistory } from "./correction-history.js";

/** A form with one field, whose value goes to `onSubmit`. */
function InlineForm({ submitLabel, isDisabled, onSubmit, onCancel, children }) {
  const formRef = useRef();
  useLayoutEffect(() => formRef.current.elements[0].focus(), []);

  function handleSubmit(event) {
    event.preventDefault();
    onSubmit(event.target.elements[0].value);
  }

  return html`<form ref=${formRef} class="inline-form" onSubmit=${handleSubmit}>
    ${children}
    <div class="actions">
      <button type="button" onClick=${onCancel}>Cancel</button>
      <button class="primary" disabled=${isDisabled}>${submitLabel}</button>
    </div>
  </form>`;
}

const TargetOptions = ({ names }) =>
  useMemo(() => names.map((name) => html`<option key=${name} value=${name}>${formatTargetName(name)}</option>`), [names]);

/** `frameIndex` is undefined while no frame is displayed. */
function TargetActions({ target, otherNames, frameIndex, isDrawing, store, onSelect, onToggleDrawing }) {
  const [openForm, setOpenForm] = useState(null);
  const closeForm = () => setOpenForm(null);
  const formProps = { isDisabled: store.isPending, onCancel: closeForm };
  const addCorrection = (body, onDone) => store.addCorrection({ target, ...body }, onDone);

  function renameTarget(name) {
    if (name === target) return closeForm();
    addCorrection({ type: "rename", name }, ({ state }) => (state === "applied" ? onSelect(name) : closeForm()));
  }

  if (openForm === "rename") {
    return html`<${InlineForm} ...${formProps} submitLabel="Rename" onSubmit=${(name) => renameTarget(name.trim())}>
      <label>New name <input required pattern=".*\\S.*" maxlength="200" defaultValue=${target} /></label>
    <//>`;
  }
  if (openForm === "merge") {
    return html`<${InlineForm} ...${formProps} submitLabel="Merge"
      onSubmit=${(other) => addCorrection({ type: "merge", other }, closeForm)}>
      <label>
        The target that is also ${formatTargetName(target)}
        <select><${TargetOptions} names=${otherNames} /></select>
      </label>
    <//>`;
  }
  const needsFrame = store.isPending || frameIndex === undefined;
  return html`<div class="correction-actions">
    <button class="primary" aria-pressed=${isDrawing} disabled=${needsFrame} onClick=${onToggleDrawing}>
      ${isDrawing ? "Stop drawing" : "Draw its box here"}
    </button>
    <button disabled=${needsFrame} onClick=${() => store.addKeyframe(target, { frame: frameIndex, box: null })}>
      Absent from here
    </button>
    <button disabled=${store.isPending} onClick=${() => setOpenForm("rename")}>Rename</button>
    <button disabled=${store.isPending || !otherNames.length} onClick=${() => setOpenForm("merge")}>Merge</button>
    <button disabled=${needsFrame} title="From this frame on, it is another target"
      onClick=${() => addCorrection({ type: "split", frame: frameIndex })}>Split here</button>
    <button class="danger" disabled=${store.isPending} onClick=${() => addCorrection({ type: "delete" })}>Delete target</button>
  </div>`;
}

/**
 * `store` is from useCorrections. `selectedName` is one of `targetNames`, or null. While `isDrawing`,
 * a box on the frame is a keyframe of that target, or else starts a new one. `onShow` receives a correction
 * whose frame to display.
 */
export function CorrectionPanel({ store, targetNames, selectedName, isTracking, ...props }) {
  const { frameIndex, isDrawing, onSelect, onToggleDrawing, onShow, children } = props;
  const spinner = store.isPending && html`<span class="spinner" role="status" aria-label="Correcting" />`;
  return html`<${Card} title="Correct a track" headerContent=${spinner}>
    <div class="inline">
      ${selectedName !== null && html`<${TargetSwatch} name=${selectedName} />`}
      <select class="grow target-select" aria-label="Target" value=${selectedName ?? ""}
        onChange=${(event) => onSelect(event.target.value || null)}>
        <option value="">Choose a target, or click its box</option>
        <${TargetOptions} names=${targetNames} />
      </select>
    </div>
    ${selectedName === null
      ? html`<button aria-pressed=${isDrawing} disabled=${store.isPending || frameIndex === undefined} onClick=${onToggleDrawing}>
          ${isDrawing ? "Stop drawing" : "Add a missed target"}
        </button>`
      : html`<${TargetActions} key=${selectedName} ...${props} store=${store} target=${selectedName}
          otherNames=${targetNames.filter((name) => name !== selectedName)} />`}
    ${children}
    <${ErrorMessage} error=${store.error} />
    <${CorrectionHistory} corrections=${store.corrections} isDisabled=${store.isPending} isTracking=${isTracking}
      onShow=${onShow} onUndo=${store.undoCorrection} />
  <//>`;
}
