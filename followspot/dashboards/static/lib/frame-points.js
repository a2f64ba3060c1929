// Converts pointer and keyboard input to points, [x, y] in whole source pixels within a frame.

/** In CSS pixels. With Shift, an arrow key moves by one source pixel. */
const KEYBOARD_STEP = 10;
export const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const clampToFrame = ([x, y], { width, height }) => [
  Math.round(Math.min(Math.max(x, 0), width)),
  Math.round(Math.min(Math.max(y, 0), height)),
];

/** Return the position of a pointer `event` in `frame`, which fills `element`. */
export function getPointerPosition(event, element, frame) {
  const bounds = element.getBoundingClientRect();
  const x = ((event.clientX - bounds.left) * frame.width) / bounds.width;
  const y = ((event.clientY - bounds.top) * frame.height) / bounds.height;
  return clampToFrame([x, y], frame);
}

/** Return the point after an arrow key's `event`. `scale` is source pixels per CSS pixel. */
export function moveByArrowKey([x, y], event, scale, frame) {
  const [dx, dy] = ARROW_DIRECTIONS[event.key];
  const step = event.shiftKey ? 1 : Math.ceil(KEYBOARD_STEP * scale);
  return clampToFrame([x + dx * step, y + dy * step], frame);
}
