// The Streamlit component that changes the Board's slide on a key press, and fits a slide's text.

const SLIDE_OFFSETS = {
  ArrowRight: 1, ArrowDown: 1, PageDown: 1, " ": 1, End: Infinity,
  ArrowLeft: -1, ArrowUp: -1, PageUp: -1, Home: -Infinity,
};
const MIN_FONT_SIZE = 12; // text that overflows at this size scrolls

/** Give `element` the largest font size, up to `maxFontSize`, at which it does not overflow. */
function fitText(element, maxFontSize) {
  if (!element) return;
  for (let fontSize = Math.round(maxFontSize); fontSize >= MIN_FONT_SIZE; fontSize--) {
    element.style.fontSize = `${fontSize}px`;
    if (element.scrollHeight <= element.clientHeight) break;
  }
}

function fitSlide(slide) {
  fitText(slide.querySelector(".st-key-slide-footer .tv-text"), innerHeight / 36);
  const answers = slide.querySelector(".tv-answers");
  if (!answers) return;
  const otherHeight = slide.offsetHeight - answers.offsetHeight;
  const bottomMargin = 12;
  const slideTop = slide.getBoundingClientRect().top + slide.closest('[data-testid="stMain"]').scrollTop;
  answers.style.height = `${Math.floor(innerHeight - slideTop - otherHeight - bottomMargin)}px`;
  fitText(answers, innerHeight / 24);
}

export default function controlSlideshow({ parentElement, data, setTriggerValue }) {
  const previous = parentElement.slideshow;
  previous?.stop();
  // Keys can be pressed faster than the server responds, so each counts from the last request.
  let requestedIndex = previous?.getRequestedIndex() === data.index ? undefined : previous?.getRequestedIndex();
  const controller = new AbortController();
  const { signal } = controller;
  const slide = parentElement.closest(".st-key-slide");

  addEventListener("keydown", (event) => {
    const offset = SLIDE_OFFSETS[event.key] * (event.key === " " && event.shiftKey ? -1 : 1);
    if (!offset || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.target.closest('[role="dialog"], [role="menu"]')) return;
    event.preventDefault();
    document.activeElement.blur(); // Space would otherwise press the focused toggle or button
    const currentIndex = requestedIndex ?? data.index;
    const index = Math.min(Math.max(currentIndex + offset, 0), data.count - 1);
    if (index !== currentIndex) setTriggerValue("index", (requestedIndex = index));
  }, { signal, capture: true });
  for (const type of ["pointerdown", "popstate"]) addEventListener(type, () => (requestedIndex = undefined), { signal });

  const scheduleFit = () => requestAnimationFrame(() => slide.isConnected && fitSlide(slide));
  const observers = [new MutationObserver(scheduleFit), new ResizeObserver(scheduleFit)];
  observers[0].observe(slide, { childList: true, subtree: true });
  observers[1].observe(slide.closest('[data-testid="stMainBlockContainer"]'));
  addEventListener("resize", scheduleFit, { signal });

  const stop = () => {
    controller.abort();
    for (const observer of observers) observer.disconnect();
  };
  parentElement.slideshow = { stop, getRequestedIndex: () => requestedIndex };
  return () => parentElement.slideshow.stop();
}
