// Light or dark: the system's choice, until the user makes one.

const STORAGE_KEY = "troika.theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(STORAGE_KEY) ?? "";
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(STORAGE_KEY) ?? system) !== system)
    localStorage.removeItem(STORAGE_KEY);
  else localStorage.setItem(STORAGE_KEY, system === "dark" ? "light" : "dark");
  applyTheme();
}
