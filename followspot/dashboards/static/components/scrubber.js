// A slider over a recording's time, with buttons that step by one frame.

import { formatTime } from "../lib/format.js";
import { html } from "../lib/html.js";

const TIME_TOLERANCE_SECONDS = 1e-4;

/**
 * `time` is the slider's position and `duration` the last frame's time, in seconds. `frame` is on screen.
 * `onSeek` receives `{ time }` or `{ frame }`. `children` come first, such as a Play button.
 */
export function Scrubber({ frame, time, duration, onSeek, children }) {
  const stepBy = (offset) => onSeek({ frame: frame.index + offset });
  const isLastFrame = !frame || frame.time > duration - TIME_TOLERANCE_SECONDS;
  return html`<div class="scrubber">
    ${children}
    <input type="range" aria-label="Time" max=${duration} step="any" value=${time}
      onInput=${(event) => onSeek({ time: event.target.valueAsNumber })} />
    <button class="borderless" aria-label="Previous frame" disabled=${!frame?.index} onClick=${() => stepBy(-1)}>‹</button>
    <button class="borderless" aria-label="Next frame" disabled=${isLastFrame} onClick=${() => stepBy(1)}>›</button>
    <small class="numeric">
      <span>${formatTime(Math.min(time, duration), 1)} / ${formatTime(duration, 1)}</span>${frame && ` · frame ${frame.index}`}
    </small>
  </div>`;
}
