// The sentence that describes an event.

import { formatTargetName, formatTime } from "./format.js";

export function describeEvent({ type, target: targetName, label, name, detail, seconds }) {
  const target = formatTargetName(targetName, label);
  const duration = seconds < 60 ? `${Number(seconds).toFixed(1)} s` : formatTime(seconds);
  const descriptions = {
    started: `${target} appeared`,
    lost: `${target} was lost`,
    found: `${target} was found after ${duration}`,
    ended: `${target} ended`,
    crossed: `${target} crossed ${name} ${detail}`,
    enter: `${target} entered ${name}`,
    exit: `${target} left ${name} after ${duration}`,
    dwell: `${target} has been in ${name} for ${duration}`,
    disconnected: `The camera dropped out: ${detail}`,
    gap: `The video is back after ${duration}`,
    resized: `The camera now sends ${detail}`,
    view_lost: `The view is lost: the camera is ${detail}`,
    view_restored: `The view is restored after ${duration}`,
    refused: `${target} was not added: ${detail}`,
  };
  if (Object.hasOwn(descriptions, type)) return descriptions[type];
  // Plugins define their own event types.
  return [target, type, name, detail].filter(Boolean).join(" ");
}
