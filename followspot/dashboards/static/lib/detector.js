// The server's default detection model: its classes, and its first download.

import { useState } from "../vendor/hooks.js";
import { fetchJson, sendRequest } from "./api.js";
import { useQuery } from "./hooks.js";
import { sleep } from "./timing.js";

const POLL_INTERVAL_SECONDS = 0.3;
const MODEL_KEYS = ["detector", "model", "model_folder", "model_file"];

export const usesDefaultModel = (operator) => operator.type === "detect" && !MODEL_KEYS.some((key) => operator[key]);

/** Return the labels that the first `detect` operator reports, as far as they are known. */
export function getDetectedClasses(operators, detector) {
  const operator = operators.find(({ type }) => type === "detect");
  if (!operator) return [];
  return operator.classes ?? (usesDefaultModel(operator) ? (detector?.default_classes ?? []) : []);
}

/** Throw if a class of `operators` is not among the default model's `labels`. */
function checkClasses(operators, labels) {
  const knownLabels = new Set(labels.map((label) => label.toLowerCase()));
  const unknown = operators.flatMap(({ classes }) => classes ?? []).find((name) => !knownLabels.has(name.toLowerCase()));
  if (unknown) throw new Error(`The detector has no class “${unknown}”.`);
}

/**
 * Return `detector`, the reply of GET /v1/detector, and `prepareDetector(operators)`. That resolves
 * once the server has the model, if `operators` need it, and updates `detector` meanwhile.
 */
export function useDetector() {
  const { value: initialStatus } = useQuery((signal) => fetchJson("/v1/detector", {}, signal), []);
  const [latestStatus, setLatestStatus] = useState();

  async function prepareDetector(operators) {
    const detectOperators = operators.filter(usesDefaultModel);
    if (!detectOperators.length) return;
    const response = await sendRequest("/v1/detector/download", { method: "POST" });
    let status = await response.json();
    try {
      while (status.state === "downloading") {
        setLatestStatus(status);
        await sleep(POLL_INTERVAL_SECONDS);
        status = await fetchJson("/v1/detector");
      }
    } finally {
      setLatestStatus(status.state === "downloading" ? undefined : status);
    }
    if (status.state !== "ready") {
      throw new Error(
        "The server could not download the detector. Check its connection to huggingface.co and try again, " +
          "or follow everything that moves, which needs no download.",
      );
    }
    checkClasses(detectOperators, status.labels);
  }

  return { detector: latestStatus ?? initialStatus, prepareDetector };
}
