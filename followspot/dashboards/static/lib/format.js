// Formatting of times, counts, sizes and target colors for display.

/** Capitalize `text` if it starts with an ordinary word, and not with a path or a field name. */
export const capitalizeSentence = (text) =>
  /^[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text;

/** Return a message from the server as a sentence, with each upload under the name that the user gave it. */
export const formatMessage = (text) => capitalizeSentence(text).replace(/\bupload:[\da-f]{6}-/g, "");

/** Return the CSS color of the target `name`. It must match the server's, in clips and reports. */
export function getTargetColor(name) {
  const characters = [...name].reverse();
  const hash = characters.reduce((sum, character, index) => sum + (index + 1) * character.codePointAt(0), 0);
  return `hsl(${((0.6 + 0.382 * hash) % 1) * 360} 100% 67.5%)`;
}

/** Format `totalSeconds` as M:SS or H:MM:SS, truncated to `decimals` digits. */
export function formatTime(totalSeconds, decimals = 0) {
  const scale = 10 ** decimals;
  const truncated = Math.floor(totalSeconds * scale + 1e-6) / scale;
  const hours = Math.floor(truncated / 3600);
  const minutes = Math.floor(truncated / 60) % 60;
  const seconds = (truncated % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

export const formatDate = (utc) => new Date(utc).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** Format `utc` to the second, with the year only if it is not the current one. */
export function formatDateAndSecond(utc) {
  const date = new Date(utc);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString([], { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second: "2-digit" });
}

/** Return the state to show for `job`. A running job with cameras shows that of its least healthy one. */
export const getJobDisplayState = (job) => (job.state === "running" && job.health ? job.health.state : job.state);

export const formatCount = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** Return a target's `name`, followed by its class `label` if it has one. */
export const appendLabel = (name, label) => (label ? `${name} (${label})` : name);

/** Return a target's name for display. An automatic target has a number, which shows as "#3". */
export const formatTargetName = (name, label) => appendLabel(/^\d+$/.test(name) ? `#${name}` : name, label);

export const formatLag = (seconds) => (seconds === null ? "–" : `${Math.round(seconds * 1000)} ms`);

export const formatSourceFps = (source) => (source.state === "running" ? source.fps.toFixed(1) : "–");

export function formatFileSize(bytes) {
  if (bytes < 1e6) return `${Math.ceil(bytes / 1e3)} kB`;
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}
