// The template tag for components. Preact renders interpolated strings as text, never as HTML.

import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export const html = htm.bind(h);
