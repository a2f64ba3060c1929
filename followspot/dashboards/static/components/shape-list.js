// The lines, zones and masks in a list of operators, with the settings of the selected one.

import { getDetectedClasses } from "../lib/detector.js";
import { html } from "../lib/html.js";
import { findShapeError, getLineDirections, listShapes, removeShape, updateShape } from "../lib/operators.js";
import { ClassPicker } from "./class-picker.js";
import { EmptyState, ToggleGroup } from "./common.js";

const ANCHOR_LABELS = { bottom: "Bottom", centre: "Centre" };
const ANCHOR_HINTS = {
  bottom: "The feet or wheels must reach it, so draw it on the ground.",
  centre: "The middle of the body must reach it. This suits an overhead camera.",
};
const DIRECTION_ARROWS = { rightward: "→", leftward: "←", downward: "↓", upward: "↑" };

/** A person in a box, with a dot on the `anchor`. */
const AnchorDiagram = ({ anchor }) =>
  html`<svg class="anchor-diagram" viewBox="0 0 36 60" role="img" aria-label="The anchor is the ${anchor} of the box">
    <rect x="3" y="2" width="30" height="52" />
    <path d="M18 7a4 4 0 1 0 .01 0M18 15v20M9 29l9-10 9 10M12 52l6-17 6 17" />
    <circle cx="18" cy=${anchor === "bottom" ? 54 : 28} r="4.5" />
  </svg>`;

const AnchorField = ({ anchor, onChange }) =>
  html`<div class="anchor-field">
    <${AnchorDiagram} anchor=${anchor} />
    <div>
      <${ToggleGroup} label="Anchor" options=${ANCHOR_LABELS} value=${anchor} onChange=${(value) => onChange({ anchor: value })} />
      <small>${ANCHOR_HINTS[anchor]}</small>
    </div>
  </div>`;

function DirectionFields({ shape, onChange }) {
  const names = shape.direction_names ?? {};

  function setName(direction, name) {
    const entries = Object.entries({ ...names, [direction]: name }).filter(([, value]) => value);
    onChange({ direction_names: entries.length ? Object.fromEntries(entries) : undefined });
  }

  const directions = Object.keys(DIRECTION_ARROWS).filter((key) => getLineDirections(shape.points).includes(key));
  return html`<div class="inline">
    ${directions.map(
      (direction) => html`<label class="checkbox grow" key=${direction}>
        <span class="numeric">${DIRECTION_ARROWS[direction]}</span>
        <input class="grow" aria-label="Name of the ${direction} direction" placeholder=${direction} maxlength="200"
          value=${names[direction] ?? ""} onInput=${(event) => setName(direction, event.target.value)} />
      </label>`,
    )}
  </div>`;
}

const DwellField = ({ shape, onChange }) =>
  html`<label class="checkbox">
    Report a stay of
    <input type="number" class="narrow" min="0.1" step="any" placeholder="never" value=${shape.dwell_seconds ?? ""}
      onChange=${({ target }) => onChange({ dwell_seconds: target.value ? target.valueAsNumber : undefined })} />
    seconds
  </label>`;

function ClassFilter({ shape, options, onChange }) {
  const selected = shape.classes ?? [];
  const setClasses = (classes) => onChange({ classes: classes.length ? classes : undefined });
  return (
    options.length + selected.length > 0 &&
    html`<${ClassPicker} label="Classes to count" options=${options} selected=${selected} onChange=${setClasses}>
      <button class="chip" aria-pressed=${!selected.length} onClick=${() => setClasses([])}>everything</button>
    <//>`
  );
}

function ShapeRow({ shape, errorMessage, isSelected, classOptions, onSelect, onChange, onRemove }) {
  const { type, name, anchor, classes } = shape;
  const fieldProps = { shape, onChange };
  const settings = html`<${AnchorField} anchor=${anchor} onChange=${onChange} />
    <${type === "line" ? DirectionFields : DwellField} ...${fieldProps} />
    <${ClassFilter} ...${fieldProps} options=${classOptions} />`;
  const summary = html`<button class="borderless summary" aria-label="Settings of ${name}" onClick=${onSelect}>
    <small>Counts ${classes?.join(", ") ?? "everything"}, by the ${anchor} of the box</small>
  </button>`;
  return html`<li aria-current=${isSelected}>
    <div class="inline">
      <i class="swatch ${type}" />
      ${type === "mask"
        ? html`<button class="row grow" onClick=${onSelect}>${name}</button>`
        : html`<input class="grow" aria-label="Name of this ${type}" value=${name} maxlength="200"
            onFocus=${onSelect} onInput=${(event) => onChange({ name: event.target.value })} />`}
      <button class="borderless" aria-label="Remove ${name}" onClick=${onRemove}>✕</button>
    </div>
    ${type !== "mask" && (isSelected ? settings : summary)}
    ${errorMessage && html`<small class="problem">${errorMessage}</small>`}
  </li>`;
}

/** `onChange` receives the new `operators`, and `onSelect` a shape's id or null. `detector` is from useDetector. */
export function ShapeList({ operators, onChange, selectedId, onSelect, detector }) {
  const shapes = listShapes(operators);
  if (!shapes.length) return html`<${EmptyState}>Draw a line to count crossings, or a zone to count visits.<//>`;
  const classOptions = getDetectedClasses(operators, detector);

  function deleteShape(id) {
    onSelect(null);
    onChange(removeShape(operators, id));
  }

  return html`<ul class="shape-list">
    ${shapes.map(
      (shape) => html`<${ShapeRow} key=${shape.id} ...${{ shape, classOptions }} errorMessage=${findShapeError(shape, shapes)}
        isSelected=${shape.id === selectedId} onSelect=${() => onSelect(shape.id)} onRemove=${() => deleteShape(shape.id)}
        onChange=${(changes) => onChange(updateShape(operators, shape.id, changes))} />`,
    )}
  </ul>`;
}
