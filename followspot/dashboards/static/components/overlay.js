// An SVG layer of boxes, trails, lines and zones over a frame. Coordinates are in source pixels.
// A shape has a `name` and a `type`: "box" with `box` ([x, y, w, h]), or "line", "zone" or "mask" with `points`.
// Each box has a dot on every anchor that the lines and zones use.

import { formatTargetName, getTargetColor } from "../lib/format.js";
import { useSourceScale } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { getLineDirections } from "../lib/operators.js";

const MAX_LABELED_SHAPES = 60;
const RIGHT_ALIGN_WIDTH_FRACTION = 0.85;
/** In CSS pixels. */
const ARROW_LENGTH = 26;
/** On a frame that is narrower than this on screen, labels and arrows are scaled by the factor. */
const NARROW_FRAME_WIDTH = 480;
const NARROW_LABEL_FACTOR = 0.78;
const ANCHOR_HEIGHT_FRACTIONS = { bottom: 1, centre: 0.5 };

export const formatSvgPoints = (points) => points.map((point) => point.join(",")).join(" ");

/** `scale` is source pixels per CSS pixel, which keeps the text at a constant size on screen. */
function ShapeLabel({ position: [x, y], color, scale, frameWidth, children }) {
  const isNearRightEdge = x > frameWidth * RIGHT_ALIGN_WIDTH_FRACTION;
  return html`<text
    x=${x} y=${Math.max(y - 6 * scale, 16 * scale)} fill=${color}
    text-anchor=${isNearRightEdge ? "end" : "start"} font-size=${14 * scale} stroke-width=${3.5 * scale}
  >${children}</text>`;
}

/** An arrow and a label at the middle of a line, for each direction that has a name. */
function DirectionArrows({ points, names, scale }) {
  const [[x0, y0], [x1, y1]] = points;
  const length = Math.hypot(x1 - x0, y1 - y0) || 1;
  return getLineDirections(points).map((direction, side) => {
    const sign = side ? -1 : 1;
    const normalX = (sign * scale * (y1 - y0)) / length;
    const normalY = (sign * scale * (x0 - x1)) / length;
    const getOffsetPoint = (normalOffset, tangentOffset) => [
      (x0 + x1) / 2 + normalOffset * normalX - tangentOffset * normalY,
      (y0 + y1) / 2 + normalOffset * normalY + tangentOffset * normalX,
    ];
    const tip = getOffsetPoint(ARROW_LENGTH, 0);
    const outline = [getOffsetPoint(5, 0), tip, getOffsetPoint(ARROW_LENGTH - 7, 5), tip, getOffsetPoint(ARROW_LENGTH - 7, -5)];
    const [x, y] = getOffsetPoint(ARROW_LENGTH + 9, 0);
    return (
      names[direction] &&
      html`<polyline class="arrow" points=${formatSvgPoints(outline)} />
        <text ...${{ x, y }} fill="#fff" font-size=${13 * scale} stroke-width=${3.5 * scale} dominant-baseline="central"
          text-anchor=${{ rightward: "start", leftward: "end" }[direction] ?? "middle"}>${names[direction]}</text>`
    );
  });
}

function MarkingShape({ shape: { type, name, points, isSelected, direction_names: names }, labelProps }) {
  const OutlineTag = type === "line" ? "polyline" : "polygon";
  const topPoint = points.reduce((top, point) => (point[1] < top[1] ? point : top));
  return html`<g class="marking ${type} ${isSelected ? "selected" : ""}">
    <${OutlineTag} points=${formatSvgPoints(points)} />
    ${names && html`<${DirectionArrows} ...${{ points, names }} scale=${labelProps.scale} />`}
    <${ShapeLabel} position=${topPoint} color="#fff" ...${labelProps}>${name}<//>
  </g>`;
}

function TargetShape({ shape: { name, label, box, trail, isLost, isSelected }, anchors, hasLabel, labelProps }) {
  const [x, y, width, height] = box;
  const text = formatTargetName(name, label) + (isLost ? " · lost" : "");
  const color = isLost ? "#ddd" : getTargetColor(name);
  return html`<g class="target ${isLost ? "lost" : ""} ${isSelected ? "selected" : ""}" stroke=${color}>
    ${trail?.length > 1 && html`<polyline points=${formatSvgPoints(trail)} />`}
    <rect ...${{ x, y, width, height }} />
    ${anchors.map(
      (anchor) => html`<circle class="anchor" cx=${x + width / 2} cy=${y + height * ANCHOR_HEIGHT_FRACTIONS[anchor]}
        r=${3.5 * labelProps.scale} />`,
    )}
    ${hasLabel &&
    html`<${ShapeLabel} position=${[x, y]} color=${color} ...${labelProps}>${text}<//>`}
  </g>`;
}

export function Overlay({ width, height, shapes, children }) {
  const [elementRef, scale] = useSourceScale(width);
  const hasLabel = shapes.length <= MAX_LABELED_SHAPES;
  const labelFactor = width / scale < NARROW_FRAME_WIDTH ? NARROW_LABEL_FACTOR : 1;
  const labelProps = { scale: scale * labelFactor, frameWidth: width };
  const anchors = [...new Set(shapes.map(({ anchor }) => anchor).filter(Boolean))];
  return html`<div ref=${elementRef}>
    <svg viewBox="0 0 ${width} ${height}" width="100%" height="100%" preserveAspectRatio="none">
      ${shapes.map((shape) =>
        shape.type === "box"
          ? html`<${TargetShape} ...${{ shape, anchors, hasLabel, labelProps }} />`
          : html`<${MarkingShape} ...${{ shape, labelProps }} />`,
      )}
      ${children}
    </svg>
  </div>`;
}
