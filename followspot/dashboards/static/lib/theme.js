// The light or dark theme, which follows the system's until the user toggles it.

const STORAGE_KEY = "followspot.theme";
export const THEME_CHANGE_EVENT = "themechange";

export function restoreTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(STORAGE_KEY) ?? "";
}

export function toggleTheme() {
  const { dataset } = document.documentElement;
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme || systemTheme) === "dark" ? "light" : "dark";
  localStorage.setItem(STORAGE_KEY, dataset.theme);
  dispatchEvent(new Event(THEME_CHANGE_EVENT));
}
