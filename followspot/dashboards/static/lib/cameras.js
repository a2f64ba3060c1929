// Views of the API's camera object.

const UNKNOWN_HEALTH = { state: "unknown", reason: null, since: null };

export const getCameraPath = (camera) => `/v1/cameras/${camera.id}`;

/** Return `camera`, with an unknown health if the request that should have refreshed it had `error`. */
export const invalidateHealth = (camera, error) => (error ? { ...camera, health: UNKNOWN_HEALTH } : camera);

/** Return `camera` in the form of a job's source, which the live view takes. */
export const convertToSource = (camera) => ({
  ...camera,
  live: true,
  state: camera.health.state,
  error: camera.health.reason,
  hasStoredFrame: camera.frame !== null && camera.health !== UNKNOWN_HEALTH,
});

/** Return the entries of `settings` that differ from `original`, so that a PATCH changes nothing else. */
export const selectChanges = (original, settings) =>
  Object.fromEntries(
    Object.entries(settings).filter(([key, value]) => JSON.stringify(value) !== JSON.stringify(original[key])),
  );
