// The corrections of one source of a job: listing, adding and undoing them.

import { useEffect, useState } from "../vendor/hooks.js";
import { fetchJson, sendRequest } from "./api.js";
import { formatTargetName } from "./format.js";
import { useAction, useQuery } from "./hooks.js";

const MAX_LISTED_CORRECTIONS = 100;
/** A correction that takes longer is listed as pending, and polled. */
const REPLY_TIMEOUT_SECONDS = 3;
const POLL_INTERVAL_MS = 1000;

export function describeCorrection({ type, target: targetName, frame, box, name, other }) {
  const target = formatTargetName(targetName);
  if (type === "keyframe") return box ? `Box for ${target} at frame ${frame}` : `${target} absent from frame ${frame}`;
  if (type === "rename") return `${target} renamed to ${formatTargetName(name)}`;
  if (type === "merge") return `${formatTargetName(other)} merged into ${target}`;
  if (type === "split") return `${target} split at frame ${frame}${name ? `, into ${formatTargetName(name)}` : ""}`;
  return `${target} deleted`;
}

/**
 * Return the source's newest `corrections`, and the functions that change them. Each calls `onDone` with
 * the correction once the server has accepted it. `revision` changes whenever the results do.
 */
export function useCorrections(jobId, source) {
  const jobPath = `/v1/jobs/${jobId}`;
  const [reloadCount, setReloadCount] = useState(0);
  const reloadCorrections = () => setReloadCount((count) => count + 1);
  const query = { source: source.name, limit: MAX_LISTED_CORRECTIONS };
  const { value: page, error: listError, isLoading } = useQuery(
    (signal) => !source.live && fetchJson(`${jobPath}/corrections`, query, signal),
    [reloadCount],
  );
  const { runAction, isPending, error } = useAction();
  const corrections = page?.items ?? [];
  const needsPolling = !isLoading && (Boolean(listError) || corrections.some(({ state }) => state === "pending"));
  useEffect(() => {
    if (!needsPolling) return;
    const timer = setTimeout(reloadCorrections, POLL_INTERVAL_MS);
    return () => clearTimeout(timer);
  }, [needsPolling, page, listError]);

  const runChange = (change) => runAction(() => change().finally(reloadCorrections));

  function postCorrection(route, body, onDone) {
    runChange(async () => {
      const options = { json: { source: source.name, ...body }, query: { wait: REPLY_TIMEOUT_SECONDS } };
      const response = await sendRequest(`${jobPath}/${route}`, options);
      onDone?.(await response.json());
    });
  }

  return {
    corrections,
    revision: corrections.filter(({ state }) => state === "applied").map(({ id, created }) => id + created).join(),
    isPending,
    error: error ?? listError,
    addKeyframe: (target, body, onDone) => postCorrection(`targets/${encodeURIComponent(target)}/keyframes`, body, onDone),
    addCorrection: (body, onDone) => postCorrection("corrections", body, onDone),
    undoCorrection: ({ id }) => runChange(() => sendRequest(`${jobPath}/corrections/${id}`, { method: "DELETE" })),
  };
}
