// Buttons over a frame that move points, by dragging or by the arrow keys.

import { ARROW_DIRECTIONS, getPointerPosition, moveByArrowKey } from "../lib/frame-points.js";
import { html } from "../lib/html.js";

const stopPropagation = (event) => event.stopPropagation();

function PointHandle({ label, point, onMove, frame, scale }) {
  function handlePointerDown(event) {
    event.stopPropagation();
    event.currentTarget.setPointerCapture(event.pointerId);
  }

  function handlePointerMove(event) {
    const button = event.currentTarget;
    if (button.hasPointerCapture(event.pointerId)) onMove(getPointerPosition(event, button.parentElement, frame));
  }

  function handleKeyDown(event) {
    event.stopPropagation();
    if (!ARROW_DIRECTIONS[event.key]) return;
    event.preventDefault();
    onMove(moveByArrowKey(point, event, scale, frame));
  }

  const [x, y] = point;
  return html`<button class="point-handle" aria-label=${label}
    style=${{ left: `${(100 * x) / frame.width}%`, top: `${(100 * y) / frame.height}%` }}
    onPointerDown=${handlePointerDown} onPointerMove=${handlePointerMove} onPointerUp=${stopPropagation}
    onClick=${stopPropagation} onKeyDown=${handleKeyDown} />`;
}

/** Each of `handles` is `{ key, label, point, onMove }`, and `onMove` receives the new point. */
export const PointHandles = ({ handles, frame, scale }) =>
  html`<div class="point-handles">
    ${handles.map((handle) => html`<${PointHandle} ...${handle} frame=${frame} scale=${scale} />`)}
  </div>`;
