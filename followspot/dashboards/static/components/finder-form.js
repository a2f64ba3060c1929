// The choice of how targets start: by the detector, with its classes, by motion, or only manually.

import { getDetectedClasses, usesDefaultModel } from "../lib/detector.js";
import { formatFileSize } from "../lib/format.js";
import { html } from "../lib/html.js";
import { isFinder, updateOperator } from "../lib/operators.js";
import { useId, useRef } from "../vendor/hooks.js";
import { ClassPicker } from "./class-picker.js";

const FINDER_LABELS = {
  detect: "Detect people and vehicles",
  motion: "Follow everything that moves",
  none: "Follow only what I draw",
};

/** The progress of the model's download. Renders nothing unless that is running. */
export function DetectorProgress({ detector }) {
  if (detector?.state !== "downloading") return null;
  const { downloaded_bytes: downloadedBytes, total_bytes: totalBytes } = detector;
  return html`<div class="download-progress" role="status">
    <span>Downloading the detector${totalBytes && `: ${formatFileSize(downloadedBytes)} of ${formatFileSize(totalBytes)}`}</span>
    <progress class="grow" aria-label="Download" ...${totalBytes && { value: downloadedBytes / totalBytes }} />
  </div>`;
}

function DetectSettings({ operators, operator, detector, onChange }) {
  const isDefaultModel = usesDefaultModel(operator);
  const selected = getDetectedClasses(operators, detector);

  function setClasses(classes) {
    // An empty list would select the defaults again, so the last class stays.
    if (classes.length) onChange(updateOperator(operators, operator, { classes }));
  }

  const isMissing = isDefaultModel && ["missing", "failed"].includes(detector?.state);
  return html`<div class="finder-settings">
    <${ClassPicker} label="Classes to detect" selected=${selected} onChange=${setClasses}
      options=${(isDefaultModel && detector?.default_classes) || []} otherLabels=${(isDefaultModel && detector?.labels) || []} />
    ${isMissing && html`<small>The first start downloads the detector, 167 MB, from huggingface.co to the server.</small>`}
  </div>`;
}

/** `onChange` receives the new `operators`. `detector` is from useDetector. */
export function FinderForm({ operators, onChange, detector }) {
  const groupName = useId();
  const finder = operators.find(isFinder);
  // Switching away from a finder and back restores its settings. All finders share the masks.
  const previousRef = useRef({ finders: {} });

  function selectFinder(type) {
    const previous = previousRef.current;
    if (finder) {
      const { masks, sources, ...settings } = finder;
      previous.finders[finder.type] = settings;
      previous.shared = { ...(masks && { masks }), ...(sources && { sources }) };
    }
    const finders = type === "none" ? [] : [{ type, ...previous.finders[type], ...previous.shared }];
    onChange([...finders, ...operators.filter((operator) => !isFinder(operator))]);
  }

  return html`<div class="finder-form" role="radiogroup" aria-label="How targets start">
    ${Object.entries(FINDER_LABELS).map(([type, label]) => {
      const isChecked = type === (finder?.type ?? "none");
      return html`<label class="checkbox">
          <input type="radio" name=${groupName} checked=${isChecked} onChange=${() => selectFinder(type)} />${label}
        </label>
        ${isChecked && type === "detect" &&
        html`<${DetectSettings} ...${{ operators, detector, onChange }} operator=${finder} />`}`;
    })}
  </div>`;
}
