// A frame with an overlay, on which shapes can be drawn by mouse, by touch or by keyboard.
// Points are [x, y] in source pixels, whatever the size on screen.
//
// Touch input draws by tapping each corner, never by dragging, so that a swipe scrolls the page.

import { ARROW_DIRECTIONS, clampToFrame, getPointerPosition, moveByArrowKey } from "../lib/frame-points.js";
import { useSourceScale } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import { CornerSpinner } from "./common.js";
import { formatSvgPoints, Overlay } from "./overlay.js";
import { PointHandles } from "./point-handles.js";

// These two are in CSS pixels.
const CLICK_TOLERANCE = 5;
const CLOSE_POLYGON_TOLERANCE = 15;
export const MIN_BOX_SIDE = 2;
const MIN_POLYGON_POINTS = 3;
const POLYGON_TOOLS = ["zone", "mask"];
const DEFAULT_SUBJECT = "what you want to follow";

const MOUSE_HINTS = {
  box: `Drag a box round ${DEFAULT_SUBJECT}.`,
  line: "Drag a line on the ground. A target counts when its anchor, by default the bottom of its box, crosses it.",
  zone: "Click each corner of the zone. A target is inside when its anchor, by default the bottom of its box, is.",
  mask: "Click each corner of a region in which no target should start.",
  move: "Drag a point to move it.",
};
const TOUCH_HINTS = {
  ...MOUSE_HINTS,
  box: `Tap two opposite corners of ${DEFAULT_SUBJECT}.`,
  line: MOUSE_HINTS.line.replace("Drag", "Tap both ends of"),
  zone: MOUSE_HINTS.zone.replace("Click", "Tap"),
  mask: MOUSE_HINTS.mask.replace("Click", "Tap"),
};
const TOOL_HINTS = matchMedia("(pointer: coarse)").matches ? TOUCH_HINTS : MOUSE_HINTS;

function convertCornersToRect([[x0, y0], [x1, y1]]) {
  return { x: Math.min(x0, x1), y: Math.min(y0, y1), width: Math.abs(x1 - x0), height: Math.abs(y1 - y0) };
}

/** The unfinished shape, with markers on its vertices and on the keyboard cursor. */
function DraftShape({ tool, vertices, cursor, isCursorVisible, scale }) {
  const points = [...vertices, cursor];
  const markers = isCursorVisible && cursor ? points : vertices;
  return html`<g class="draft">
    ${vertices.length > 0 &&
    (tool === "box"
      ? html`<rect ...${convertCornersToRect(points)} />`
      : html`<polyline points=${formatSvgPoints(points.slice(-2))} />`)}
    ${markers.map(([x, y]) => html`<circle cx=${x} cy=${y} r=${5 * scale} />`)}
  </g>`;
}

/**
 * `tool` is "box", "line", "zone", "mask" or "move". Without one the view is read-only, and `onPick`
 * receives the point of a click. `onDraw` receives each finished shape. `subject` is what a box should enclose.
 * The parent owns the `polygon` that is being drawn, and `onPolygonChange` receives it with each new corner.
 * Nothing can be drawn while `isLoading`, since the shape would belong to the previous frame.
 */
export function FrameView(props) {
  const { frame, shapes, tool, subject = DEFAULT_SUBJECT, handles = [], polygon = [], isLoading, children } = props;
  const { onDrawStart, onPolygonChange, onDraw, onDrawCancel, onPick } = props;
  const { bitmap, width, height } = frame;
  const canvasRef = useRef();
  const pointerRef = useRef({});
  const [frameRef, scale] = useSourceScale(width);
  const [firstCorner, setFirstCorner] = useState(null);
  const [cursor, setCursor] = useState(null);
  const [isKeyboardActive, setIsKeyboardActive] = useState(false);
  const isPolygonTool = POLYGON_TOOLS.includes(tool);
  const vertices = isPolygonTool ? polygon : [firstCorner].filter(Boolean);
  const canDraw = Boolean(tool) && tool !== "move" && !isLoading;

  useLayoutEffect(() => {
    Object.assign(canvasRef.current, { width: bitmap.width, height: bitmap.height });
    canvasRef.current.getContext("2d").drawImage(bitmap, 0, 0);
  }, [bitmap]);
  useLayoutEffect(() => setFirstCorner(null), [tool, isLoading]);

  const isNear = ([x0, y0], [x1, y1], tolerance) => Math.hypot(x0 - x1, y0 - y1) < tolerance * scale;
  const getEventPoint = (event) => getPointerPosition(event, frameRef.current, frame);

  function cancelShape() {
    setFirstCorner(null);
    onDrawCancel?.();
  }

  function finishShape(points) {
    setFirstCorner(null);
    if (tool !== "box") return onDraw({ type: tool, points });
    const rect = convertCornersToRect(points);
    if (Math.min(rect.width, rect.height) < MIN_BOX_SIDE) cancelShape();
    else onDraw({ type: tool, box: [rect.x, rect.y, rect.width, rect.height] });
  }

  function addPolygonVertex(point) {
    const isClosing =
      polygon.length > 0 &&
      (isNear(point, polygon[0], CLOSE_POLYGON_TOLERANCE) || isNear(point, polygon.at(-1), CLICK_TOLERANCE));
    if (!isClosing) onPolygonChange([...polygon, point]);
    else if (polygon.length >= MIN_POLYGON_POINTS) finishShape(polygon);
  }

  function addVertex(point) {
    setCursor(point);
    if (!vertices.length) onDrawStart?.();
    if (isPolygonTool) addPolygonVertex(point);
    else if (!firstCorner) setFirstCorner(point);
    else if (isNear(point, firstCorner, CLICK_TOLERANCE)) cancelShape();
    else finishShape([firstCorner, point]);
  }

  const drawingProps = {
    onPointerDown(event) {
      pointerRef.current = { isTouch: event.pointerType !== "mouse" };
      setIsKeyboardActive(false);
      if (pointerRef.current.isTouch || event.button !== 0) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      addVertex(getEventPoint(event));
    },
    onPointerMove(event) {
      if (vertices.length && event.pointerType !== "touch") setCursor(getEventPoint(event));
    },
    onPointerUp(event) {
      if (firstCorner && !pointerRef.current.isTouch) addVertex(getEventPoint(event));
    },
    // The browser sends a click for a tap, and none for a swipe.
    onClick(event) {
      if (pointerRef.current.isTouch) addVertex(getEventPoint(event));
    },
    onKeyDown(event) {
      const point = cursor ?? clampToFrame([width / 2, height / 2], frame);
      if (ARROW_DIRECTIONS[event.key]) setCursor(moveByArrowKey(point, event, scale, frame));
      else if (event.key === "Enter" || event.key === " ") addVertex(point);
      else if (event.key === "Escape") cancelShape();
      else return;
      setIsKeyboardActive(true);
      event.preventDefault();
    },
  };
  // The click that ends a drag can arrive after the parent has deselected the tool, and must not pick.
  const pickingProps = !tool && onPick && {
    onPointerDown: () => (pointerRef.current = { isPicking: true }),
    onClick: (event) => pointerRef.current.isPicking && onPick(getEventPoint(event)),
  };
  const toolHint = TOOL_HINTS[tool]?.replace(DEFAULT_SUBJECT, () => subject);

  return html`<div class="viewport">
      <div
        ref=${frameRef} class="frame ${canDraw ? "drawable" : ""}" style=${{ "--aspect-ratio": width / height }}
        role=${tool ? "application" : "img"} data-frame=${frame.index} aria-busy=${Boolean(isLoading)}
        aria-label=${tool ? `${toolHint} Or use the arrow keys, and Enter for each corner.` : "The picture"}
        tabindex=${tool ? 0 : undefined} ...${canDraw ? drawingProps : pickingProps}
      >
        <canvas ref=${canvasRef} />
        <${Overlay} ...${{ width, height, shapes }}>
          <${DraftShape} ...${{ tool, vertices, cursor, scale }} isCursorVisible=${isKeyboardActive} />
        <//>
        ${handles.length > 0 && html`<${PointHandles} ...${{ handles, frame, scale }} />`}
      </div>
      ${isLoading && html`<${CornerSpinner} />`}
      ${children}
    </div>
    ${tool &&
    html`<div class="drawing-bar">
      <small class="grow">${toolHint}</small>
      ${vertices.length > 0 && html`<button onClick=${cancelShape}>Cancel</button>`}
      ${polygon.length >= MIN_POLYGON_POINTS && html`<button onClick=${() => finishShape(polygon)}>Finish</button>`}
    </div>`}`;
}
