// Presentation mode for the dashboard's figures: their heights, and the keys outside the Board.

const BOTTOM_MARGIN_PIXELS = 12;
const MIN_PLOT_HEIGHT_PIXELS = 180;
const LOWER_ROW_MARGIN_PIXELS = 170; // the page header, and a figure's title and caption
const LAYER_OFFSETS = { ArrowLeft: -1, ArrowRight: 1 };
const SCROLL_FRACTIONS = { ArrowUp: -0.15, ArrowDown: 0.15, PageUp: -0.8, PageDown: 0.8, " ": 0.8 };

/** Extend a plot of the page's first row to the bottom of the screen. Limit the others to one screen. */
function fitPlotHeight({ root, plot }, preferredHeight) {
  const main = root.closest('[data-testid="stMain"]');
  const isAbove = (other) => other.clientWidth && other.getBoundingClientRect().bottom <= root.getBoundingClientRect().top;
  if ([...main.querySelectorAll(".tv-panel")].some(isAbove)) {
    return Math.min(preferredHeight, innerHeight - LOWER_ROW_MARGIN_PIXELS);
  }
  const { top, bottom } = plot.getBoundingClientRect();
  const footerHeight = (root.closest(".st-key-slide")?.getBoundingClientRect().bottom ?? bottom) - bottom;
  const availableHeight = innerHeight - (top + main.scrollTop) - footerHeight - BOTTOM_MARGIN_PIXELS;
  return Math.max(Math.floor(availableHeight), MIN_PLOT_HEIGHT_PIXELS);
}

/** Refit the panels of `root` whenever the window or the content around them changes size. */
function observePageLayout(root, signal) {
  const refit = () => requestAnimationFrame(() => {
    for (const panel of root.view?.panels ?? []) if (panel.options?.large) panel.refreshHeight();
  });
  const observer = new ResizeObserver(refit);
  observer.observe(root.closest('[data-testid="stMainBlockContainer"]') ?? root);
  addEventListener("resize", refit, { signal });
  signal.addEventListener("abort", () => observer.disconnect());
}

// Left and Right step the linked views' layer, and the other keys scroll, wherever the focus is.
addEventListener("keydown", (event) => {
  const main = document.querySelector('[data-testid="stMain"]:has(.tv-large):not(:has(.st-key-slide))');
  const keyConsumers = 'input:not([type="checkbox"]), textarea, [role="slider"], [role="dialog"], [role="menu"], :focus-visible:is(button, a, summary, canvas, [role="tab"])';
  if (!main || event.altKey || event.ctrlKey || event.metaKey || event.target.closest(keyConsumers)) return;
  const linkedViews = main.querySelector(".tv-linked")?.parentElement.view;
  if (linkedViews && event.key in LAYER_OFFSETS) linkedViews.stepLayer(LAYER_OFFSETS[event.key]);
  else if (event.key in SCROLL_FRACTIONS) main.scrollBy(0, SCROLL_FRACTIONS[event.key] * innerHeight);
  else return;
  event.preventDefault();
  document.activeElement.blur(); // Space would otherwise press the focused toggle
}, { capture: true });
