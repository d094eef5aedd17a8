// Panel renders one chart with its title, caption and export buttons. `mount` is the entry point.

// Plotly's reset buttons return to the first rendered zoom, which may come from a link.
const PLOTLY_RESET_BUTTONS = ["resetScale2d", "resetCameraDefault3d", "resetCameraLastSave3d"];

let hasWebGl; // detected on first use

function appendElement(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** Infer the theme from the text colour that `node` inherits: light text implies a dark theme. */
function isDarkTheme(node) {
  const [red, green, blue] = getComputedStyle(node).color.match(/[\d.]+/g).map(Number);
  return red + green + blue > 384;
}

/** Adapt `trace` in place to the browser's WebGL support, presentation mode and `template`. */
function adaptTrace(trace, options, template) {
  if (trace.type === "scattergl") {
    hasWebGl ??= Boolean(document.createElement("canvas").getContext("webgl"));
    if (!hasWebGl) Object.assign(trace, toSvgTrace(trace));
  }
  if (options.large) scaleTrace(trace);
  // Python styles traces for the light theme.
  const lightThemeTextColor = options.templates.light.layout.font.color;
  for (const style of [trace.line, trace.marker, trace.marker?.line]) {
    if (style?.color === lightThemeTextColor) style.color = template.layout.font.color;
  }
}

class Panel {
  viewRevision = 0; // counts the changes of the view

  /**
   * `callbacks.views[name]` holds the panel's view (see view.js). The other callbacks are optional:
   * - onViewsChange() follows each change that the user makes to the view.
   * - onPin(panel) adds a Pin button and handles its clicks.
   * - onPaperExport(panel) adds a Paper button, outside presentation mode, and handles its clicks.
   * - onSelect(points) makes points clickable, and receives the selected points after each render.
   * - onPointClick(point) receives each click instead.
   * - beforeExport() is awaited before the figure is saved or pinned.
   * - fetchRows() resolves to the CSV rows of a chart whose payload omits them.
   * - fitHeight(panel, preferredHeight) returns the plot's height in presentation mode.
   */
  constructor(parent, callbacks, name = "chart") {
    Object.assign(this, { callbacks, name });
    this.root = appendElement("figure", parent, { className: "tv-panel" });
    const header = appendElement("header", this.root);
    this.title = appendElement("span", header, { className: "tv-title" });
    this.caption = appendElement("figcaption", this.root);
    this.plot = appendElement("div", this.root, { className: "tv-plot" });
    this.appendButtons(header);
    this.observeThemeAndSize();
  }

  appendButtons(header) {
    const exporters = {
      SVG: () => exportSvg(this.plot, this.chart, this.options.footer),
      PNG: async () => rasterizeSvg(await exporters.SVG()),
      CSV: async () => exportCsv(this.chart.rows ?? (await this.callbacks.fetchRows()), this.options.provenance),
    };
    const appendButton = (textContent, title, action) => {
      const onclick = async () => {
        await this.callbacks.beforeExport?.();
        await action();
      };
      return appendElement("button", header, { textContent, title, onclick });
    };
    for (const [format, exportBlob] of Object.entries(exporters)) {
      const saveFile = async () => downloadBlob(await exportBlob(), this.chart.title, format.toLowerCase());
      appendButton(format, `Save as ${format}`, saveFile);
    }
    if (this.callbacks.onPaperExport) {
      const title = "Save for a paper, as a vector figure at a column's width";
      appendButton("Paper", title, () => this.callbacks.onPaperExport(this)).className = "tv-paper";
    }
    if (this.callbacks.onPin) appendButton("Pin", "Pin to the board", () => this.callbacks.onPin(this));
  }

  get panels() {
    return [this];
  }

  /** The resolved view. A pinned figure holds its initial view in `layout.meta`. */
  get view() {
    const view = this.callbacks.views[this.name] ?? this.chart.figure.layout.meta?.view ?? {};
    return resolveView(view, this.scope);
  }

  changeView(changes) {
    const view = { ...this.view, ...changes };
    if (JSON.stringify(view) === JSON.stringify(this.view)) return;
    const entries = Object.entries(view).filter(([, value]) => value && Object.keys(value).length);
    if (entries.some(([field]) => ["ranges", "camera"].includes(field))) entries.push(["scope", this.scope]);
    this.callbacks.views[this.name] = Object.fromEntries(entries);
    this.viewRevision++;
    this.callbacks.onViewsChange?.();
  }

  /** Apply `changes` to the view, and render it in place of any state that Plotly holds. */
  renderView(changes = {}) {
    this.changeView(changes);
    this.viewRevision++;
    setTimeout(() => this.render()); // Plotly cannot render inside its own event handlers
  }

  observeThemeAndSize() {
    // figures.css gives the text colour a transition, so a theme change fires this event.
    this.root.addEventListener("transitionend", (event) => {
      if (event.target === this.root && this.isDark !== isDarkTheme(this.root)) this.render();
    });
    const observer = new ResizeObserver(() => {
      if (!this.root.isConnected) {
        observer.disconnect();
        Plotly.purge(this.plot); // browsers limit the number of WebGL contexts
      } else if (this.width !== this.root.clientWidth) this.render();
    });
    observer.observe(this.root);
  }

  /** Render `chart`. `options` holds the payload's templates, config, large and provenance. */
  update(chart, options) {
    Object.assign(this, { chart, options, scope: computeViewScope(chart, options.provenance) });
    this.title.textContent = chart.title;
    this.caption.textContent = chart.caption;
    this.root.classList.toggle("tv-large", options.large);
    return this.render();
  }

  get isHeightImposed() {
    return Boolean(this.options.large && this.callbacks.fitHeight);
  }

  computeHeight() {
    const { large, templates } = this.options;
    const height = computePlotHeight(this.chart.figure.layout, templates.light.layout.font.size, large);
    return this.isHeightImposed ? this.callbacks.fitHeight(this, height) : height;
  }

  /** Render again if the space for the plot has changed. */
  refreshHeight() {
    if (this.chart && this.root.clientWidth && this.computeHeight() !== this.height) this.render();
  }

  /** Copy the chart's figure, and adapt it to the theme, the available size and the view. */
  buildFigure() {
    const { options, view } = this;
    const { data, layout } = structuredClone(this.chart.figure);
    layout.template = options.templates[this.isDark ? "dark" : "light"];
    for (const trace of data) adaptTrace(trace, options, layout.template);
    if (this.isHeightImposed) fitFonts(layout, this.height);
    Object.assign(layout, { width: this.width, height: this.height });
    wrapAxisTitles(layout);
    if (layout.scene) fitScene(layout);
    if (options.is_pinned) fitAxesToCloud(data, layout);
    applyView(view, data, layout);
    // While `uirevision` is constant, a render does not disturb a drag in progress.
    layout.uirevision = `${this.scope} ${this.viewRevision}`;
    layout.modebar = { ...layout.modebar, uirevision: this.name }; // keeps the selected tool
    return { data, layout };
  }

  buildConfig() {
    const { config } = this.options;
    const click = () => this.renderView({ ranges: undefined, camera: undefined });
    return {
      ...config,
      doubleClick: false,
      modeBarButtonsToRemove: [...config.modeBarButtonsToRemove, ...PLOTLY_RESET_BUTTONS],
      modeBarButtonsToAdd: [{ name: "Reset zoom", icon: Plotly.Icons.home, click }],
    };
  }

  async render() {
    if (!this.chart || !this.root.clientWidth) return;
    const { plot } = this;
    this.isDark = isDarkTheme(this.root);
    this.width = this.root.clientWidth;
    this.height = this.computeHeight();
    const { data, layout } = this.buildFigure();

    const isFirstRender = !plot._fullLayout;
    if (!isFirstRender) placeLabels(plot, data, layout);
    this.labelViewportKey = this.getViewportKey();
    const rendering = Plotly.react(plot, data, layout, (this.config ??= this.buildConfig()));
    if (isFirstRender) this.addPlotListeners();
    await rendering;
    if (isFirstRender) performance.mark("figure drawn"); // read by benchmarks/browser.py
    if (plot._fullData) this.callbacks.onSelect?.(listSelectedPoints(plot, this.view));
    if (layout.scene) await new Promise(requestAnimationFrame); // WebGL renders one frame later
    await this.refreshLabels();
  }

  /** Serialise every value that determines a point's pixel coordinates. */
  getViewportKey() {
    const { width, font, scene, _plots: subplots } = this.plot._fullLayout ?? {};
    const { xaxis, yaxis } = subplots?.xy ?? {};
    const { view: viewMatrix = [] } = scene?._scene?.glplot?.cameraParams ?? {};
    const values = [width, font?.size, xaxis?._length, xaxis?.range, yaxis?.range, [...viewMatrix]];
    return values.flat().map((value) => value?.toFixed?.(2)).join();
  }

  /** Render again if the viewport has changed since the labels were placed. */
  async refreshLabels() {
    const hasLabels = this.plot.data?.some((trace) => trace.meta === "labels");
    if (hasLabels && this.labelViewportKey !== this.getViewportKey()) await this.render();
  }

  addPlotListeners() {
    const { plot, callbacks } = this;
    plot.on("plotly_click", ({ points: [{ curveNumber: trace, pointNumber: index, x }] }) => {
      // Deferred, because rendering a 3D scene inside Plotly's event handler loops indefinitely.
      setTimeout(() => callbacks.onPointClick?.({ trace, index, x }));
      if (callbacks.onSelect) this.renderView({ point: [trace, index].flat(), outlines: undefined });
    });
    plot.on("plotly_doubleclick", () => {
      const isSelecting = ["lasso", "select"].includes(plot._fullLayout.dragmode);
      const hasSelection = this.view.point || this.view.outlines;
      this.renderView(isSelecting && hasSelection ? { point: undefined, outlines: undefined } : { ranges: undefined });
    });
    plot.on("plotly_restyle", ([changes]) => {
      if (changes.visible) this.changeView({ visibility: readVisibility(plot, this.chart.figure, this.view) });
    });
    plot.on("plotly_relayout", (event) => {
      const changes = readRelayout(event, plot, this.view);
      if ("outlines" in changes) return this.renderView(changes);
      this.changeView(changes);
      this.refreshLabels();
    });
  }
}

/** Render a payload built by browser.py into `parent`, or update the view already mounted there. */
function mount(parent, payload, callbacks = {}) {
  callbacks.views ??= {};
  parent.view ??= payload.scene ? new LinkedViews(parent, callbacks) : new Panel(parent, callbacks);
  return parent.view.update(payload.scene ?? payload.chart, payload);
}
