// #/new: select a source, and then configure a job for it. #/new/ID: start from the pipeline of that job.

import { QueryStatus } from "../components/common.js";
import { JobEditor } from "../components/job-editor.js";
import { SourcePicker } from "../components/source-picker.js";
import { fetchJson } from "../lib/api.js";
import { useDraft } from "../lib/draft.js";
import { useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { createPipeline } from "../lib/pipeline-spec.js";

export function NewJobPage({ fromJob }) {
  const [draft, setDraft] = useDraft(`job.${fromJob ?? "new"}`);
  const { value: original, error } = useQuery(
    (signal) => fromJob && fetchJson(`/v1/jobs/${fromJob}/pipeline`, {}, signal),
    [],
  );
  const pipeline = draft ?? original;

  function closeEditor(jobId) {
    setDraft(null);
    if (jobId) location.hash = `#/jobs/${jobId}`;
  }

  if (pipeline) {
    return html`<${JobEditor} ...${{ pipeline, fromJob }} onChange=${setDraft}
      onDiscard=${() => closeEditor(fromJob)} onStarted=${(job) => closeEditor(job.id)} />`;
  }
  if (fromJob) return html`<${QueryStatus} error=${error} />`;
  return html`<${SourcePicker} onSelect=${(selection) => setDraft(createPipeline(selection))} />`;
}
