// Pure functions on a pipeline's list of operators. None of them changes its arguments.
//
// A shape is a line or zone operator, or one mask of the finders, with an `id` such as "zone:0".
// Operators and keys that the page does not know pass through unchanged.

const FINDER_TYPES = ["detect", "motion"];
const MAX_POLYGON_POINTS = 200;

export const isFinder = ({ type }) => FINDER_TYPES.includes(type);

/** Return `object` without its keys whose value is undefined, so that their defaults apply. */
const omitUndefined = (object) => Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));

/** Return the first name such as "zone 2" that none of `items` has. */
export function generateName(noun, items) {
  const names = new Set(items.map(({ name }) => name));
  let number = 1;
  while (names.has(`${noun} ${number}`)) number++;
  return `${noun} ${number}`;
}

/** Return `operators` with `changes` applied to `editedOperator`. An undefined value removes its key. */
export const updateOperator = (operators, editedOperator, changes) =>
  operators.map((operator) => (operator === editedOperator ? omitUndefined({ ...operator, ...changes }) : operator));

/** Return the masks of the first finder, which are the ones that the page edits. */
const getMasks = (operators) => operators.find(isFinder)?.masks ?? [];

const setMasks = (operators, masks) =>
  updateOperator(operators, operators.find(isFinder), { masks: masks.length ? masks : undefined });

/** Return the lines, then the zones, then the masks. */
export function listShapes(operators) {
  const analytics = ["line", "zone"].flatMap((type) =>
    operators
      .filter((operator) => operator.type === type)
      .map((operator, index) => ({ anchor: "bottom", ...operator, id: `${type}:${index}` })),
  );
  const masks = getMasks(operators).map((points, index) => ({
    type: "mask",
    name: `mask ${index + 1}`,
    points,
    id: `mask:${index}`,
  }));
  return [...analytics, ...masks];
}

function parseShapeId(operators, id) {
  const [type, indexText] = id.split(":");
  const index = Number(indexText);
  return { type, index, operator: operators.filter((operator) => operator.type === type)[index] };
}

/** Return the new `operators`, and the `id` of the shape that was added to them. */
export function addShape(operators, type, points) {
  const siblings = listShapes(operators).filter((shape) => shape.type === type);
  const id = `${type}:${siblings.length}`;
  if (type === "mask") return { id, operators: setMasks(operators, [...getMasks(operators), points]) };
  return { id, operators: [...operators, { type, name: generateName(type, siblings), points }] };
}

/** Return `operators` with `changes` applied to a shape. A mask has only `points`. */
export function updateShape(operators, id, changes) {
  const { type, index, operator } = parseShapeId(operators, id);
  if (type === "mask") return setMasks(operators, getMasks(operators).with(index, changes.points));
  const directionChanges = type === "line" && changes.points ? rotateDirections(operator, changes.points) : {};
  return updateOperator(operators, operator, { ...directionChanges, ...changes });
}

export function removeShape(operators, id) {
  const { type, index, operator } = parseShapeId(operators, id);
  if (type === "mask") return setMasks(operators, getMasks(operators).toSpliced(index, 1));
  return operators.filter((other) => other !== operator);
}

/** Return the image directions of a crossing of a line to its positive side, and to its negative side. */
export function getLineDirections([[x0, y0], [x1, y1]]) {
  if (Math.abs(y1 - y0) >= Math.abs(x1 - x0)) return y1 > y0 ? ["rightward", "leftward"] : ["leftward", "rightward"];
  return x1 > x0 ? ["upward", "downward"] : ["downward", "upward"];
}

/** Return the line's keys that name an image direction, so that each keeps its side at the new `points`. */
function rotateDirections({ points: oldPoints, direction, direction_names: names }, points) {
  const rotateDirection = (oldDirection) =>
    getLineDirections(points)[getLineDirections(oldPoints).indexOf(oldDirection)] ?? oldDirection;
  return {
    direction: direction && rotateDirection(direction),
    direction_names: names && Object.fromEntries(Object.entries(names).map(([key, name]) => [rotateDirection(key), name])),
  };
}

function areCollinear([[x0, y0], ...points]) {
  const [x1, y1] = points.find(([x, y]) => x !== x0 || y !== y0) ?? [x0, y0];
  return points.every(([x, y]) => (x - x0) * (y1 - y0) === (y - y0) * (x1 - x0));
}

/** Return the sentence that says why the server would reject `shape`, one of `shapes`, or null. */
export function findShapeError(shape, shapes) {
  const { id, type, name, points } = shape;
  const subject = type === "mask" ? name.replace("m", "M") : `The ${type} “${name}”`;
  if (!name.trim()) return `A ${type} needs a name.`;
  if (shapes.some((other) => other.id !== id && other.type === type && other.name === name)) {
    return `Two ${type}s are named “${name}”. Give each its own name.`;
  }
  if (type === "line") {
    if (String(points[0]) === String(points[1])) return `${subject} needs two ends that are apart.`;
    const [firstName, secondName] = getLineDirections(points).map((key) => shape.direction_names?.[key] ?? key);
    return firstName === secondName ? `${subject} needs a different name for each direction.` : null;
  }
  if (points.length < 3) return `${subject} needs at least three corners. Draw it again, or remove it.`;
  if (points.length > MAX_POLYGON_POINTS) return `${subject} can have at most ${MAX_POLYGON_POINTS} corners.`;
  if (areCollinear(points)) return `${subject} has no area. Move one of its corners.`;
  if (shape.dwell_seconds <= 0) return `${subject} needs a long stay of more than 0 seconds.`;
  return null;
}

/** Return the first error of the shapes in `operators`, or null. Check this before saving them. */
export function findOperatorError(operators) {
  const shapes = listShapes(operators);
  const hasLabels = operators.some(({ type }) => !["line", "zone", "motion"].includes(type));
  const filteredShape = !hasLabels && shapes.find(({ classes }) => classes);
  if (filteredShape) {
    return `The ${filteredShape.type} “${filteredShape.name}” counts only some classes, which needs detection.`;
  }
  return shapes.map((shape) => findShapeError(shape, shapes)).find(Boolean) ?? null;
}
