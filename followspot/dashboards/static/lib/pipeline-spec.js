// Creates, inspects and edits the pipeline document that the job editor works on.

import { formatMessage } from "./format.js";
import { findOperatorError } from "./operators.js";

const MAX_SOURCE_NAME_LENGTH = 60;
const OPERATOR_DESCRIPTIONS = { detect: "Detection", motion: "Motion detection" };

export const isLiveSource = ({ uri }) => /^\s*[a-z][a-z\d+]+:\/\//i.test(uri);

/** Return `fileName` without its extension, reduced to the characters that a source name allows. */
function deriveSourceName(fileName) {
  const stem = fileName.replace(/\.\w+$/, "");
  const slug = [...stem.replace(/[^\p{L}\p{M}\p{N}_]+/gu, "-")].slice(0, MAX_SOURCE_NAME_LENGTH).join("");
  return slug.replace(/^-|-$/g, "") || "video";
}

/** Return the initial pipeline for a selection from SourcePicker. */
export function createPipeline({ uri, name }) {
  const source = { name: deriveSourceName(name), uri };
  return { name, sources: [source], operators: [{ type: "detect" }] };
}

const appliesToSource = (operator, source) => operator.sources?.includes(source.name) ?? true;

export const getSourceOperators = (pipeline, source) =>
  (pipeline.operators ?? []).filter((operator) => appliesToSource(operator, source));

/** Return `pipeline` with `operators` instead of those that apply to `source`. */
export function setSourceOperators(pipeline, source, operators) {
  const otherOperators = (pipeline.operators ?? []).filter((operator) => !appliesToSource(operator, source));
  return { ...pipeline, operators: [...otherOperators, ...operators] };
}

/** Return the sentence that says why `pipeline` cannot start, or null. */
export function findPipelineError(pipeline) {
  for (const source of pipeline.sources) {
    const operators = getSourceOperators(pipeline, source);
    const hasFinder = operators.some(({ type }) => type !== "line" && type !== "zone");
    const hasTargets = hasFinder || source.targets?.length || source.targets_file || isLiveSource(source);
    const errorMessage = hasTargets
      ? findOperatorError(operators)
      : "There is nothing to follow. Draw a box, or switch on detection or motion.";
    if (errorMessage) return pipeline.sources.length > 1 ? `${source.name}: ${errorMessage}` : errorMessage;
    if (source.targets?.some(({ name }) => name?.trim() === "")) return "A drawn target needs a name.";
  }
  return null;
}

/** Return the message of an API `error` about `pipeline`, with a name instead of its key path. */
export function describePipelineError(error, pipeline) {
  const message = formatMessage(error.message);
  const operatorIndex = /^operators\[(\d+)]/.exec(error.field)?.[1];
  const operator = pipeline.operators?.[operatorIndex];
  if (!operator) return message;
  const subject = operator.name ? `The ${operator.type} “${operator.name}”` : OPERATOR_DESCRIPTIONS[operator.type];
  return `${subject ?? operator.type}: ${error.message.replace(/^\w+ is .*; allowed: /, "expected ")}`;
}
