// The editor of a job's pipeline, with the buttons that download it and start it.

import { downloadFile, sendRequest } from "../lib/api.js";
import { useDetector } from "../lib/detector.js";
import { useAction } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { listShapes } from "../lib/operators.js";
import { describePipelineError, findPipelineError } from "../lib/pipeline-spec.js";
import { useEffect, useMemo, useRef, useState } from "../vendor/hooks.js";
import { ErrorMessage } from "./common.js";
import { ConfirmButton } from "./confirm-button.js";
import { DetectorProgress } from "./finder-form.js";
import { SourceEditor } from "./source-editor.js";

function DiscardButton({ pipeline, fromJob, onDiscard }) {
  const label = fromJob ? "Discard changes" : "Choose other footage";
  const hasDrawing = listShapes(pipeline.operators ?? []).length > 0 || pipeline.sources[0].targets?.length > 0;
  if (!hasDrawing) return html`<button onClick=${onDiscard}>${label}</button>`;
  return html`<${ConfirmButton} label=${label} title="Discard what you have drawn?" confirmLabel="Discard" onConfirm=${onDiscard}>
    ${fromJob ? "The job that this setup came from stays as it is." : "The boxes, lines and zones belong to this footage."}
  <//>`;
}

/**
 * `onChange` receives the new `pipeline`, and `onStarted` the new job. `fromJob` is the id of the job
 * that the pipeline was copied from, if any, which supplies its secrets.
 */
export function JobEditor({ pipeline, fromJob, onChange, onDiscard, onStarted }) {
  const [sourceIndex, setSourceIndex] = useState(0);
  const { runAction, isPending, error } = useAction();
  const { detector, prepareDetector } = useDetector();
  const json = { ...pipeline, name: pipeline.name?.trim() || pipeline.sources[0].name };
  const query = { from_job: fromJob };
  // Submitting an unchanged pipeline again must not create a second job.
  const idempotencyKey = useMemo(() => crypto.getRandomValues(new Uint32Array(4)).join("-"), [pipeline]);
  const isMountedRef = useRef(true);
  useEffect(() => () => (isMountedRef.current = false), []);

  function submitPipeline(submit) {
    runAction(async () => {
      const errorMessage = findPipelineError(pipeline);
      if (errorMessage) throw new Error(errorMessage);
      await submit().catch((submitError) => {
        throw new Error(describePipelineError(submitError, pipeline));
      });
    });
  }

  const downloadPipeline = () => downloadFile("/v1/pipelines/yaml", "pipeline.yaml", { json, query });

  async function startJob() {
    await prepareDetector(pipeline.operators ?? []);
    // The user left during the download. The draft is still there when they return.
    if (!isMountedRef.current) return;
    const response = await sendRequest("/v1/jobs", { json, query, headers: { "Idempotency-Key": idempotencyKey } });
    onStarted(await response.json());
  }

  return html`<header class="title editor-title">
      <input class="job-name" aria-label="Name of the job" value=${pipeline.name ?? ""} maxlength="200" disabled=${isPending}
        placeholder=${pipeline.sources[0].name} onInput=${(event) => onChange({ ...pipeline, name: event.target.value })} />
      ${pipeline.sources.length > 1 &&
      html`<select aria-label="Source" onChange=${(event) => setSourceIndex(event.target.selectedIndex)}>
        ${pipeline.sources.map(({ name }) => html`<option>${name}</option>`)}
      </select>`}
      <div class="actions">
        <${DiscardButton} ...${{ pipeline, fromJob, onDiscard }} />
        <button disabled=${isPending} onClick=${() => submitPipeline(downloadPipeline)}>Download pipeline.yaml</button>
        <button class="primary start" disabled=${isPending} onClick=${() => submitPipeline(startJob)}>Start</button>
      </div>
    </header>
    <${ErrorMessage} error=${error} />
    <${DetectorProgress} detector=${detector} />
    <div inert=${isPending}>
      <${SourceEditor} key=${sourceIndex} ...${{ pipeline, sourceIndex, fromJob, detector, onChange }} />
    </div>`;
}
