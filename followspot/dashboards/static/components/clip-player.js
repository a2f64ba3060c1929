// An event's clip, with its target's box and path, its line or zone, the clock time, and downloads.

import { downloadFile, fetchJson } from "../lib/api.js";
import { loadClipVideo } from "../lib/clip-video.js";
import { describeEvent } from "../lib/event-text.js";
import { capitalizeSentence, formatTime } from "../lib/format.js";
import { useAction, useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { useEffect, useRef, useState } from "../vendor/hooks.js";
import { CornerSpinner, EmptyState, ErrorMessage, QueryStatus } from "./common.js";
import { Overlay } from "./overlay.js";

const SAME_FRAME_SECONDS = 0.002;
// Frames that were not analyzed keep the previous box for this long.
const MAX_BOX_AGE_SECONDS = 1.1;
const GROWTH_POLL_MS = 1000;
const DOWNLOAD_LABELS = { original: "Download", annotated: "Download with boxes", blurred: "Download blurred" };

/** Return the overlay's shape for the event's target at the source `time`, or null if it has none. */
function getTargetShape({ target, label, clip }, time) {
  const rows = clip.trajectory.filter((row) => row.time <= time + SAME_FRAME_SECONDS);
  const boxes = rows.map((row) => row.box).filter(Boolean);
  if (!boxes.length || time - rows.at(-1).time > MAX_BOX_AGE_SECONDS) return null;
  const trail = boxes.map(([x, y, width, height]) => [x + width / 2, y + height]);
  return { type: "box", name: target, label, box: boxes.at(-1), trail, isLost: !rows.at(-1).box };
}

/** Return the date and time of the source `time`, or its position in a recording without a clock. */
function formatClock(clip, time) {
  if (!clip.start_utc) return formatTime(Math.max(time, 0), 1);
  const date = new Date(Date.parse(clip.start_utc) + 1000 * time);
  return date.toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
}

function ClipDownloads({ event }) {
  const { runAction, isPending, error } = useAction();
  const styles = Object.keys(DOWNLOAD_LABELS).filter((style) => style !== "blurred" || event.target !== null);
  const downloadClip = (style) =>
    runAction(() => downloadFile(event.clip.url, `event-${event.id}-${style}.mp4`, { query: { style } }));
  return html`<div class="toolbar">
      ${styles.map(
        (style) => html`<button disabled=${isPending} onClick=${() => downloadClip(style)}>${DOWNLOAD_LABELS[style]}</button>`,
      )}
      ${isPending && html`<span class="spinner" role="status" aria-label="Preparing the file" />`}
    </div>
    <${ErrorMessage} error=${error} />`;
}

/** `onReload` requests the event again. A new `event` loads its video, and keeps the position. */
function ClipVideo({ event, onReload }) {
  const { clip } = event;
  const videoRef = useRef();
  // The source time of the video's time 0.
  const startTimeRef = useRef(clip.since);
  // The source times of the frame on screen and of the slider, which moves in smaller steps.
  const [time, setTime] = useState(clip.since);
  const [position, setPosition] = useState(clip.since);
  const [status, setStatus] = useState("loading");
  const [hasDecodeError, setHasDecodeError] = useState(false);
  const { error } = useQuery(
    (signal) => loadClipVideo(videoRef.current, clip, signal, (startTime) => (startTimeRef.current = startTime)),
    [event],
  );

  useEffect(() => {
    const video = videoRef.current;
    let callbackId = video.requestVideoFrameCallback(function handleFrame(_, { mediaTime }) {
      setTime(startTimeRef.current + mediaTime);
      setPosition(startTimeRef.current + video.currentTime);
      callbackId = video.requestVideoFrameCallback(handleFrame);
    });
    return () => video.cancelVideoFrameCallback(callbackId);
  }, []);

  useEffect(() => {
    if (status !== "ended" || clip.is_complete) return undefined;
    const timer = setTimeout(onReload, GROWTH_POLL_MS);
    return () => clearTimeout(timer);
  }, [status, event]);

  function seekTo(sourceTime) {
    setPosition(sourceTime);
    videoRef.current.currentTime = Math.max(sourceTime - startTimeRef.current, 0);
  }

  function playFrom(sourceTime) {
    seekTo(sourceTime);
    // A browser that forbids autoplay leaves the Play button to the user.
    videoRef.current.play().catch(() => setStatus("paused"));
  }

  function togglePlayback() {
    if (status === "playing") videoRef.current.pause();
    else if (status === "ended") playFrom(clip.since);
    else videoRef.current.play().catch(() => setStatus("paused"));
  }

  const shapes = [...clip.markings, getTargetShape(event, time)].filter(Boolean);
  const failure = error ?? (hasDecodeError && "This browser cannot play the clip. Download it instead.");
  const isLoading = status === "loading";
  return html`<div class="viewport">
      <div class="frame" style=${{ "--aspect-ratio": clip.width / clip.height }}>
        <video ref=${videoRef} muted playsinline onLoadedMetadata=${() => playFrom(time)}
          onPlaying=${() => setStatus("playing")} onEnded=${() => setStatus("ended")}
          onPause=${({ target }) => setStatus(target.ended ? "ended" : "paused")}
          onSeeking=${({ target }) => target.paused && !target.ended && setStatus("paused")}
          onError=${() => setHasDecodeError(true)} />
        <${Overlay} width=${clip.width} height=${clip.height} shapes=${shapes} />
      </div>
      ${isLoading && !failure && html`<${CornerSpinner} />`}
    </div>
    <div class="toolbar">
      <button class="primary play" disabled=${isLoading} onClick=${togglePlayback}>
        ${status === "playing" ? "Pause" : "Play"}
      </button>
      <input type="range" class="grow" aria-label="Time in the clip" min=${clip.since} max=${clip.until} step="any"
        value=${position} disabled=${isLoading} onInput=${({ target }) => seekTo(target.valueAsNumber)} />
      <small class="numeric" role="timer">${formatClock(clip, time)}</small>
    </div>
    ${!clip.is_complete && html`<small role="status">The rest of this clip is still on its way.</small>`}
    ${failure && html`<${ErrorMessage} error=${failure} />`}`;
}

export function ClipPlayer({ eventId }) {
  const [reloadCount, setReloadCount] = useState(0);
  const { value, error } = useQuery((signal) => fetchJson(`/v1/events/${eventId}`, {}, signal), [eventId, reloadCount]);
  const event = value?.id === eventId ? value : null;
  return html`<div class="clip-player">
    <${QueryStatus} value=${event} error=${error} />
    ${event?.no_clip_reason && html`<${EmptyState} title="No clip">${capitalizeSentence(event.no_clip_reason)}.<//>`}
    ${event?.clip &&
    html`<${ClipVideo} key=${eventId} event=${event} onReload=${() => setReloadCount(reloadCount + 1)} />
      <${ClipDownloads} event=${event} />`}
  </div>`;
}

/** A modal dialog with the clip of `event`, which is an item of an event list. */
export function ClipDialog({ event, onClose }) {
  const dialogRef = useRef();
  useEffect(() => dialogRef.current.showModal(), []);
  return html`<dialog ref=${dialogRef} class="clip-dialog" aria-label="Event clip" closedby="any" onClose=${onClose}>
    <header class="inline">
      <h2 class="grow">${describeEvent(event)}</h2>
      <button onClick=${() => dialogRef.current.close()}>Close</button>
    </header>
    <${ClipPlayer} eventId=${event.id} />
  </dialog>`;
}
