// A player for a recording of any codec. While paused it shows one frame with an overlay.
// While playing it shows short clips that the server annotates and encodes on demand.

import { fetchBlob } from "../lib/api.js";
import { useBlobUrl, useQuery } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { createSnapshotLoader } from "../lib/snapshot.js";
import { useEffect, useMemo, useState } from "../vendor/hooks.js";
import { CornerSpinner, ErrorMessage } from "./common.js";
import { FrameView } from "./frame-view.js";
import { Overlay } from "./overlay.js";
import { Scrubber } from "./scrubber.js";

const CLIP_SECONDS = 4;
const SEEK_DEBOUNCE_MS = 60;

const ignoreError = () => {};

/** Plays consecutive clips from `startTime`, prefetching the next. `onEnd` receives any error. */
function ClipSequence({ jobId, source, startTime, onTimeUpdate, onEnd, children }) {
  const [clipStart, setClipStart] = useState(startTime);
  const [isReady, setIsReady] = useState(false);
  const prefetchedClips = useMemo(() => new Map(), []);
  const nextClipStart = clipStart + CLIP_SECONDS;
  const hasNextClip = nextClipStart <= source.time;

  function fetchClip(since) {
    return fetchBlob(`/v1/jobs/${jobId}/clip`, { query: { source: source.name, since, seconds: CLIP_SECONDS } });
  }

  async function loadCurrentClip() {
    const blob = await (prefetchedClips.get(clipStart) ?? fetchClip(clipStart));
    prefetchedClips.clear();
    if (hasNextClip) {
      const nextClip = fetchClip(nextClipStart);
      // A failure is reported when that clip becomes current, not as an unhandled rejection.
      nextClip.catch(ignoreError);
      prefetchedClips.set(nextClipStart, nextClip);
    }
    return blob;
  }

  const { value: clipBlob, error, isLoading } = useQuery(loadCurrentClip, [clipStart]);
  useEffect(() => {
    if (error) onEnd(error);
  }, [error]);
  const url = useBlobUrl(clipBlob);

  function handleLoadedData({ target: video }) {
    setIsReady(true);
    video.play().catch(ignoreError);
  }

  function handleTimeUpdate({ target: video }) {
    if (!video.ended && !isLoading) onTimeUpdate(clipStart + video.currentTime);
  }

  function handleEnded() {
    if (hasNextClip) setClipStart(nextClipStart);
    else onEnd();
  }

  return html`<div class="playback-layer">
    <div class="frame" hidden=${!isReady} style=${{ "--aspect-ratio": source.width / source.height }}>
      <video src=${url} muted playsinline
        onLoadedData=${handleLoadedData} onTimeUpdate=${handleTimeUpdate} onEnded=${handleEnded} />
      ${children}
    </div>
    ${(isLoading || !isReady) && html`<${CornerSpinner} />`}
  </div>`;
}

/**
 * Return the state of a Player. `time` is in seconds. `seekTo` takes `{ time }` or `{ frame }`.
 * `frame` is the one on screen, and undefined while it is playing or loading. A new `reloadKey` reloads the boxes.
 */
export function usePlayback(jobId, source, reloadKey) {
  const [time, setTime] = useState(0);
  const [isPlaying, setIsPlaying] = useState(false);
  const [position, setPosition] = useState({ time: 0 });
  const loadSnapshot = useMemo(() => createSnapshotLoader(`/v1/jobs/${jobId}`, source.name), [reloadKey]);
  // A reload asks for the frame by its index, which the server finds sooner than a time.
  const frameIndices = useMemo(() => new WeakMap(), []);

  async function loadPosition(signal) {
    if (source.live || source.time === null) return undefined;
    const loaded = await loadSnapshot(signal, { frame: frameIndices.get(position), ...position });
    frameIndices.set(position, loaded.frame.index);
    return loaded;
  }

  const debounceMs = position.time > 0 ? SEEK_DEBOUNCE_MS : 0;
  const { value: snapshot, error, isLoading } = useQuery(loadPosition, [position, loadSnapshot, source.time], debounceMs);
  useEffect(() => {
    if (snapshot && position.frame !== undefined) setTime(snapshot.frame.time);
  }, [snapshot]);

  function seekTo(request) {
    if (request.time === undefined) {
      setIsPlaying(false);
      setPosition(request);
    } else {
      const clampedTime = Math.min(Math.max(request.time, 0), source.time);
      setPosition({ time: clampedTime });
      setTime(clampedTime);
    }
  }

  function setPlaying(shouldPlay) {
    seekTo({ time: shouldPlay && time >= source.time ? 0 : time });
    setIsPlaying(shouldPlay);
  }

  const frame = isPlaying || isLoading ? undefined : snapshot?.frame;
  return { time, setTime, isPlaying, setPlaying, position, seekTo, snapshot, frame, error, isLoading };
}

/** `playback` is from usePlayback. `drawingProps` go to the FrameView while it is paused. */
export function Player({ jobId, source, markings, playback, selectedName, drawingProps }) {
  const { time, isPlaying, position, snapshot, isLoading, seekTo, setPlaying } = playback;
  const [playbackError, setPlaybackError] = useState();
  const { width, height, time: duration } = source;

  function togglePlayback() {
    setPlaybackError(null);
    setPlaying(!isPlaying);
  }

  function handlePlaybackEnd(error) {
    setPlaying(false);
    setPlaybackError(error);
    if (!error) seekTo({ time: duration });
  }

  function pauseAndSeek(request) {
    setPlaying(false);
    seekTo(request);
  }

  const clipSequence =
    isPlaying &&
    html`<${ClipSequence} key=${position.time} ...${{ jobId, source }} startTime=${position.time}
      onTimeUpdate=${playback.setTime} onEnd=${handlePlaybackEnd}>
      <${Overlay} ...${{ width, height }} shapes=${markings} />
    <//>`;
  const boxes = snapshot?.shapes.map((shape) => ({ ...shape, isSelected: shape.name === selectedName }));
  return html`${snapshot
      ? html`<${FrameView} frame=${snapshot.frame} shapes=${[...markings, ...boxes]} isLoading=${isLoading && !isPlaying}
          ...${!isPlaying && drawingProps}>${clipSequence}<//>`
      : html`<div class="viewport">
          <div class="frame" style=${{ "--aspect-ratio": width / height }} />
          ${!playback.error && html`<${CornerSpinner} />`}
        </div>`}
    <${Scrubber} frame=${isPlaying ? undefined : snapshot?.frame} ...${{ time, duration }} onSeek=${pauseAndSeek}>
      <button class="primary play" disabled=${!snapshot} onClick=${togglePlayback}>${isPlaying ? "Pause" : "Play"}</button>
    <//>
    <${ErrorMessage} error=${playback.error ?? playbackError} />`;
}
