// Loads one frame of a camera or of a job's source, together with that frame's targets.

import { useEffect, useMemo, useState } from "../vendor/hooks.js";
import { fetchFrame, fetchJson } from "./api.js";
import { useIsPageVisible } from "./hooks.js";
import { sleep } from "./timing.js";

const POLL_INTERVAL_SECONDS = 0.1;
const RETRY_DELAY_SECONDS = 1;
const MAX_IMAGE_SIDE = 1280;
const TRAIL_SECONDS = 2;
const MAX_ROWS = 1000;
const LOST_BOX_DISPLAY_SECONDS = 5;
const MAX_TARGETS_TO_RESTORE_TRAILS = 8;

/**
 * Return `loadSnapshot(signal, position)`, which loads `{ frame }` or `{ time }`, or else the latest frame.
 * A snapshot is `{ frame, targets, shapes }`, where `shapes` are the targets that have a box to draw.
 * `basePath` is the job's or camera's route; a camera has no `sourceName`.
 * The function keeps each target's last box between calls, to draw lost targets.
 */
export function createSnapshotLoader(basePath, sourceName) {
  let lastBoxRows = new Map();
  let areTrailsEnabled = true;

  /** Return the rows up to `time`. Trails are disabled while their rows would not fit in one page. */
  async function fetchRecentRows(time, signal) {
    const since = Math.max(time - (areTrailsEnabled ? TRAIL_SECONDS : 0), 0);
    const query = { source: sourceName, since: since.toFixed(6), until: time.toFixed(6), limit: MAX_ROWS };
    const page = await fetchJson(`${basePath}/trajectories`, query, signal);
    if (page.next_cursor && areTrailsEnabled) {
      areTrailsEnabled = false;
      return fetchRecentRows(time, signal);
    }
    if (page.items.length <= MAX_TARGETS_TO_RESTORE_TRAILS) areTrailsEnabled = true;
    return page.items;
  }

  return async function loadSnapshot(signal, { frame: frameIndex, time } = {}) {
    const position = frameIndex === undefined ? { time: time?.toFixed(6) } : { frame: frameIndex };
    const query = { source: sourceName, longest: MAX_IMAGE_SIDE, ...position };
    // The rows depend on the frame's time, which is known in advance only for the first frame.
    const [frame, firstRows] = await Promise.all([
      fetchFrame(`${basePath}/snapshot`, { query, signal }),
      time === 0 && fetchRecentRows(0, signal),
    ]);
    const rows = (frame.time === 0 && firstRows) || (await fetchRecentRows(frame.time, signal));
    const boxRowsByTarget = Map.groupBy(rows.filter((row) => row.x !== null), (row) => row.target);
    const previousBoxRows = lastBoxRows;
    lastBoxRows = new Map();
    const currentRows = rows.filter((row) => row.frame === frame.index);
    const targets = currentRows.map(({ target: name, state, label }) => {
      const boxRows = boxRowsByTarget.get(name);
      const lastRow = boxRows?.at(-1) ?? previousBoxRows.get(name);
      lastBoxRows.set(name, lastRow);
      const hasRecentBox =
        lastRow && lastRow.time <= frame.time && frame.time - lastRow.time < LOST_BOX_DISPLAY_SECONDS;
      return {
        type: "box",
        name,
        label,
        isLost: state === "lost",
        box: hasRecentBox && [lastRow.x, lastRow.y, lastRow.w, lastRow.h],
        trail: boxRows?.map(({ x, y, w, h }) => [x + w / 2, y + h]),
      };
    });
    return { frame, targets, shapes: targets.filter(({ box }) => box) };
  };
}

/** Return the latest snapshot. `mode` is "poll", "once" or "off". */
export function useLatestSnapshot(basePath, sourceName, mode) {
  const [snapshot, setSnapshot] = useState();
  const loadSnapshot = useMemo(() => createSnapshotLoader(basePath, sourceName), []);
  const isPageVisible = useIsPageVisible();
  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;

    async function updateSnapshot() {
      try {
        const nextSnapshot = await loadSnapshot(signal);
        if (!signal.aborted) setSnapshot(nextSnapshot);
      } catch {
        await sleep(RETRY_DELAY_SECONDS);
      }
    }

    async function pollSnapshots() {
      do await Promise.all([updateSnapshot(), sleep(POLL_INTERVAL_SECONDS)]);
      while (mode === "poll" && !signal.aborted);
    }

    if (isPageVisible && mode !== "off") pollSnapshots();
    return () => controller.abort();
  }, [mode, isPageVisible]);
  return snapshot;
}
