// A frame with a toolbar, on which the lines, zones and masks in a list of operators are drawn and moved.
// A polygon is in the list from its first corner, so one that is left unclosed is never lost.

import { html } from "../lib/html.js";
import { addShape, isFinder, listShapes, removeShape, updateShape } from "../lib/operators.js";
import { useLayoutEffect, useState } from "../vendor/hooks.js";
import { ToggleGroup } from "./common.js";
import { FrameView } from "./frame-view.js";

/**
 * `onChange` receives the new `operators`. The shape `selectedId` has handles, and `onSelect` receives
 * the id of a new one. `overlayShapes` and `overlayHandles` are shown too, such as targets' boxes.
 * The Box tool is offered if there is an `onDrawBox`, which receives [x, y, w, h].
 */
export function OperatorCanvas(props) {
  const { frame, operators, onChange, selectedId, onSelect, isLoading, toolbarContent, children } = props;
  const { overlayShapes = [], overlayHandles = [], onDrawBox, onDrawStart, onDrawEnd } = props;
  const toolLabels = {
    ...(onDrawBox && { box: "Box" }),
    line: "Line",
    zone: "Zone",
    ...(operators.some(isFinder) && { mask: "Mask" }),
    move: "Move",
  };
  const [chosenTool, setChosenTool] = useState();
  const tool = Object.hasOwn(toolLabels, chosenTool) ? chosenTool : Object.keys(toolLabels)[0];
  const [openId, setOpenId] = useState(null);
  const shapes = listShapes(operators);
  // Only the selected shape can be open. Removing any shape clears the selection.
  const openShape = shapes.find(({ id, type }) => id === openId && id === selectedId && type === tool);
  useLayoutEffect(() => {
    if (openId && !openShape) endShape();
  });

  function endShape() {
    setOpenId(null);
    onDrawEnd?.();
  }

  function selectTool(nextTool) {
    setChosenTool(nextTool);
    endShape();
  }

  function createShape(points) {
    const added = addShape(operators, tool, points);
    onChange(added.operators);
    onSelect(added.id);
    return added.id;
  }

  function handlePolygonChange(points) {
    if (openShape) onChange(updateShape(operators, openId, { points }));
    else setOpenId(createShape(points));
  }

  function handleDraw({ type, box, points }) {
    if (type === "box") onDrawBox(box);
    if (type === "line") createShape(points);
    endShape();
  }

  function handleDrawCancel() {
    if (openShape) onChange(removeShape(operators, openId));
    endShape();
  }

  const createHandles = ({ id, name, points }) =>
    points.map((point, index) => ({
      key: `${id}:${index}`,
      shapeId: id,
      label: `Point ${index + 1} of ${name}`,
      point,
      onMove: (movedPoint) => onChange(updateShape(operators, id, { points: points.with(index, movedPoint) })),
    }));
  const handles = [...shapes.flatMap(createHandles), ...overlayHandles].filter(
    ({ shapeId }) => tool === "move" || (shapeId === selectedId && !openShape),
  );
  const visibleShapes = [...shapes.map((shape) => ({ ...shape, isSelected: shape.id === selectedId })), ...overlayShapes];
  return html`<div class="toolbar">
      <${ToggleGroup} label="What to draw" options=${toolLabels} value=${tool} onChange=${selectTool} />
      ${toolbarContent}
    </div>
    <${FrameView} ...${{ frame, tool, handles, onDrawStart }} shapes=${visibleShapes} polygon=${openShape?.points}
      isLoading=${isLoading} onPolygonChange=${handlePolygonChange} onDraw=${handleDraw} onDrawCancel=${handleDrawCancel}
    >${children}<//>`;
}
