// One source of a pipeline: seek to a frame, and draw its targets, lines, zones and masks.

import { fetchFrame, fetchJson } from "../lib/api.js";
import { useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { generateName } from "../lib/operators.js";
import { getSourceOperators, isLiveSource, setSourceOperators } from "../lib/pipeline-spec.js";
import { useRef, useState } from "../vendor/hooks.js";
import { Card, ErrorMessage, QueryStatus } from "./common.js";
import { createTargetHandles, DrawnTargetList, getTargetId, listTargetShapes } from "./drawn-targets.js";
import { FinderForm } from "./finder-form.js";
import { OperatorCanvas } from "./operator-canvas.js";
import { Scrubber } from "./scrubber.js";
import { ShapeList } from "./shape-list.js";

const MAX_PREVIEW_SIDE = 1600;
const SEEK_DEBOUNCE_MS = 80;

/** Return the `frame` at `position`, which is `{ time }` or `{ frame }`. Until that loads, it is the previous one. */
function usePreview(source, position, fromJob) {
  const lastFrameRef = useRef();
  const json = { uri: source.uri, ...position, longest: MAX_PREVIEW_SIDE, verify_tls: source.verify_tls };
  const { value: frame, error, isLoading } = useQuery(
    (signal) => fetchFrame("/v1/preview", { json, query: { from_job: fromJob }, signal }),
    [position],
    lastFrameRef.current ? SEEK_DEBOUNCE_MS : 0,
  );
  if (frame) lastFrameRef.current = frame;
  return { frame: lastFrameRef.current, error, isLoading };
}

/** `onChange` receives the new `pipeline`. `fromJob` is the id of the job that it was copied from, if any. */
export function SourceEditor({ pipeline, sourceIndex, fromJob, detector, onChange }) {
  const source = pipeline.sources[sourceIndex];
  const targets = source.targets ?? [];
  const operators = getSourceOperators(pipeline, source);
  const isLive = isLiveSource(source);
  const [position, setPosition] = useState({ frame: isLive ? 0 : (targets.at(-1)?.frame ?? 0) });
  const [selectedId, setSelectedId] = useState(null);
  const { frame, error, isLoading } = usePreview(source, position, fromJob);
  const { value: duration } = useQuery(
    (signal) => !isLive && fetchJson("/v1/media/duration", { uri: source.uri, from_job: fromJob }, signal),
    [],
  );
  if (!frame) {
    const text = isLive ? "Connecting to the camera…" : "Opening the video…";
    return html`<div class="card"><${QueryStatus} error=${error} text=${text} /></div>`;
  }

  function setTargets(nextTargets) {
    onChange({ ...pipeline, sources: pipeline.sources.with(sourceIndex, { ...source, targets: nextTargets }) });
  }

  function setOperators(nextOperators) {
    // A shape that is drawn on one of several sources belongs only to that one.
    const needsScope = pipeline.sources.length > 1 && nextOperators.length > operators.length;
    const addScope = (operator) => (operators.includes(operator) ? operator : { ...operator, sources: [source.name] });
    onChange(setSourceOperators(pipeline, source, needsScope ? nextOperators.map(addScope) : nextOperators));
  }

  function addTarget(box) {
    setTargets([...targets, { name: generateName("drawn", targets), box, frame: frame.index }]);
    setSelectedId(getTargetId(targets.length));
  }

  function showTarget(index) {
    if (!isLive) setPosition({ frame: targets[index].frame ?? 0 });
    setSelectedId(getTargetId(index));
  }

  const targetShapes = listTargetShapes(targets, frame.index);
  const targetHandles = targetShapes.flatMap((shape) => createTargetHandles(shape, targets, setTargets));
  const operatorProps = { operators, selectedId, onChange: setOperators, onSelect: setSelectedId };
  return html`<div class="columns editor">
    <div class="card">
      <${OperatorCanvas} ...${operatorProps} frame=${frame} isLoading=${isLoading} onDrawBox=${!isLive && addTarget}
        overlayShapes=${targetShapes} overlayHandles=${targetHandles} />
      ${duration?.seconds > 0 &&
      html`<${Scrubber} frame=${frame} time=${position.time ?? frame.time} duration=${duration.seconds} onSeek=${setPosition} />`}
      <${ErrorMessage} error=${error} />
    </div>
    <div class="stack">
      <${Card} title="What to follow">
        <${FinderForm} operators=${operators} detector=${detector} onChange=${setOperators} />
        <${DrawnTargetList} targets=${targets} onChange=${setTargets} onShow=${showTarget} />
        ${isLive && html`<small>You can draw boxes on the live picture once the job has started.</small>`}
      <//>
      <${Card} title="What to count"><${ShapeList} ...${operatorProps} detector=${detector} /><//>
    </div>
  </div>`;
}
