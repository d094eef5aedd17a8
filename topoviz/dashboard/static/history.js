// Streamlit adds a history entry for each query parameter that a run writes. Keep one entry for
// each user action instead, so that Back never opens a partly written link.
if (!Object.hasOwn(history, "pushState")) {
  let hasNewAction = false;
  for (const type of ["pointerup", "keydown", "input", "wheel"]) {
    addEventListener(type, () => (hasNewAction = true), { capture: true, passive: true });
  }
  history.pushState = (...parameters) => {
    History.prototype[hasNewAction ? "pushState" : "replaceState"].apply(history, parameters);
    hasNewAction = false;
  };
}
