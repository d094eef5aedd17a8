// The Streamlit component that mounts a figure. It is appended to the scripts in figures/web.

const VIEW_DEBOUNCE_MS = 200; // a wheel zoom changes the view many times a second
const PLOTLY_RETRY_MS = 1000;

/** Wait for plotly.js. The page shares one request, so a failed one must be discarded. */
async function waitForPlotly(url, signal) {
  while (!signal.aborted) {
    const request = loadPlotly(url);
    try {
      return await request;
    } catch {
      await new Promise((resolve) => setTimeout(resolve, PLOTLY_RETRY_MS));
      if (window.plotlyLoaded === request) window.plotlyLoaded = undefined;
    }
  }
}

/** Serialise the chart of a panel with its view. Only the browser holds a chart of the linked views. */
function serializePanel({ chart, view, options }) {
  const { data, layout } = structuredClone(chart.figure);
  if (options.is_pinned) fitAxesToCloud(data, layout);
  const figure = { data, layout: { ...layout, meta: { ...layout.meta, view } } };
  return { ...chart, figure, layer: options.provenance.layer };
}

/** The connection between one mounted figure and the server. */
class FigureBridge {
  controller = new AbortController();
  // After a change here, the server's state only repeats it and may be stale, until Back or Forward.
  hasLocalChanges = false;

  constructor(parentElement, data) {
    this.root = appendElement("div", parentElement, { className: "tv-root" });
    this.pointsJson = data.has_points ? null : "[]";
    this.callbacks = {
      views: {},
      onPin: data.pin ? (panel) => this.sendPin(panel) : undefined,
      onPaperExport: (panel) => this.sendEvent("paper", { ...serializePanel(panel), rows: [] }),
      onSelect: data.select ? (points) => this.sendPoints(points) : undefined,
      onViewChange: (view) => {
        this.hasLocalChanges = true;
        this.component.setTriggerValue("view", view);
      },
      onViewsChange: () => {
        this.hasLocalChanges = true;
        clearTimeout(this.viewsTimer);
        this.viewsTimer = setTimeout(() => this.flushViews(), VIEW_DEBOUNCE_MS);
      },
      fetchRows: () => {
        this.component.setTriggerValue("rows", true);
        return (this.rowsRequest ??= Promise.withResolvers()).promise;
      },
      fitHeight: fitPlotHeight,
    };
    this.addPageListeners(this.controller.signal);
  }

  addPageListeners(signal) {
    observePageLayout(this.root, signal);
    addEventListener("popstate", () => (this.hasLocalChanges = false), { signal });
    // Any of these may precede leaving the page or copying its link.
    const flush = () => {
      this.flushViews();
      if (this.root.view?.state?.playback) this.root.view.commitState({});
    };
    for (const type of ["pointerdown", "keydown"]) addEventListener(type, flush, { signal, capture: true });
    addEventListener("blur", flush, { signal });
    this.root.addEventListener("pointerleave", flush);
  }

  flushViews() {
    if (!this.viewsTimer || !this.root.isConnected) return;
    this.viewsTimer = clearTimeout(this.viewsTimer);
    // An empty view is sent only where it overrides the view of a pin.
    const isPinned = this.root.view.options.is_pinned;
    const entries = Object.entries(this.callbacks.views).filter(([, view]) => isPinned || Object.keys(view).length);
    this.component.setStateValue("views", { revision: Date.now(), views: Object.fromEntries(entries) });
  }

  sendPoints(points) {
    const json = JSON.stringify(points);
    if (json === this.pointsJson) return;
    this.pointsJson = json;
    this.flushViews(); // so that one rerun handles both
    this.component.setStateValue("points", points);
  }

  sendPin(panel) {
    this.sendEvent("pin", panel === this.root.view ? { view: panel.view } : serializePanel(panel));
  }

  sendEvent(name, value) {
    this.component.setTriggerValue(name, JSON.parse(JSON.stringify(value)));
  }

  async update(component) {
    this.component = component;
    if (component.data.rows) {
      this.rowsRequest?.resolve(JSON.parse(component.data.rows));
      this.rowsRequest = undefined;
    }
    await waitForPlotly(component.data.plotly, this.controller.signal);
    if (this.component !== component || this.controller.signal.aborted) return;
    const { payload, views } = component.data;
    const mountedView = this.root.view;
    const hasNewViews = !this.hasLocalChanges && JSON.stringify(views) !== JSON.stringify(this.callbacks.views);
    if (hasNewViews) this.callbacks.views = structuredClone(views);
    if (this.payload !== payload) {
      this.payload = payload;
      const previousStart = JSON.stringify(mountedView?.scene?.start);
      mount(this.root, JSON.parse(payload), this.callbacks);
      if (!this.hasLocalChanges && previousStart !== JSON.stringify(mountedView?.scene?.start)) {
        mountedView.restoreState();
        mountedView.setState({});
      }
    }
    if (hasNewViews) for (const panel of mountedView?.panels ?? []) if (panel.chart) panel.renderView();
  }
}

export default function renderFigure(component) {
  const bridge = (component.parentElement.bridge ??= new FigureBridge(component.parentElement, component.data));
  bridge.update(component);
  return () => bridge.controller.abort(); // Streamlit calls this when it removes the component
}
