// The targets that the user draws in the job editor: entries of a source's `targets`.

import { html } from "../lib/html.js";
import { TargetSwatch } from "./common.js";
import { MIN_BOX_SIDE } from "./frame-view.js";

export const getTargetId = (index) => `target:${index}`;

/** Return the name of a target. The server numbers those that have none. */
const getTargetName = (target, index) => target.name ?? String(index + 1);

/** Return the overlay shapes of the `targets` that have a box in the frame `frameIndex`. */
export const listTargetShapes = (targets, frameIndex) =>
  targets
    .map((target, index) => ({ frame: 0, ...target, type: "box", name: getTargetName(target, index), index }))
    .filter(({ box, frame }) => box && frame === frameIndex);

/** Return the handles that resize one of those shapes. `onChange` receives the new `targets`. */
export function createTargetHandles({ name, box: [x, y, width, height], index }, targets, onChange) {
  const right = x + width;
  const bottom = y + height;
  const createHandle = (corner, point, computeBox) => ({
    key: `${getTargetId(index)}:${corner}`,
    shapeId: getTargetId(index),
    label: `${corner} corner of ${name}`,
    point,
    onMove: (movedPoint) => onChange(targets.with(index, { ...targets[index], box: computeBox(movedPoint) })),
  });
  return [
    createHandle("Top left", [x, y], ([movedX, movedY]) => {
      const left = Math.min(movedX, right - MIN_BOX_SIDE);
      const top = Math.min(movedY, bottom - MIN_BOX_SIDE);
      return [left, top, right - left, bottom - top];
    }),
    createHandle("Bottom right", [right, bottom], ([movedX, movedY]) => [
      x,
      y,
      Math.max(movedX - x, MIN_BOX_SIDE),
      Math.max(movedY - y, MIN_BOX_SIDE),
    ]),
  ];
}

/** `onChange` receives the new `targets`, and `onShow` the index of the one whose frame to show. */
export const DrawnTargetList = ({ targets, onChange, onShow }) =>
  html`<ul class="list shapes">
    ${targets.map((target, index) => {
      const name = getTargetName(target, index);
      return html`<li>
        <${TargetSwatch} name=${name} />
        <input class="grow" aria-label="Name of this target" value=${name} maxlength="200"
          onInput=${(event) => onChange(targets.with(index, { ...target, name: event.target.value }))} />
        <button class="borderless numeric" title="Go to its frame" onClick=${() => onShow(index)}>
          <small>${target.box ? "frame" : "absent from"} ${target.frame ?? 0}</small>
        </button>
        <button class="borderless" aria-label="Remove ${name}" onClick=${() => onChange(targets.toSpliced(index, 1))}>✕</button>
      </li>`;
    })}
  </ul>`;
