// The point cloud, barcode and token list, rendered from one shared state:
// - layer: 1-based, and fractional during playback.
// - filtration: ε as a fraction of the layer's longest lifetime, whose scale varies between layers.
// - bar: the selected bar's endpoints, such as "2-5", because its index varies between layers.
// - token: the selected token's index.
// - playback: the running animation, or null.

const MAX_FILTRATION = 1.04;
const SECONDS_PER_UNIT = { layer: 0.7, filtration: 8 }; // playback speed
const TOKEN_TRACE_INDEX = 3; // in the chart of buildCloudChart

/** Convert `points` to a trace's coordinate arrays. A null point is a gap in a line. */
function buildCoordinates(points, dimensionCount) {
  const axes = [..."xyz"].slice(0, dimensionCount);
  return Object.fromEntries(axes.map((axis, index) => [axis, points.map((point) => point?.[index] ?? null)]));
}

/** Return the points at a fractional `layer`, interpolated with cosine easing. */
function interpolatePoints(pointsByLayer, layer) {
  const [lower, upper] = [Math.floor, Math.ceil].map((round) => pointsByLayer[round(layer) - 1]);
  const weight = (1 - Math.cos(Math.PI * (layer % 1))) / 2;
  return lower.map((point, token) => point.map((value, axis) => value + weight * (upper[token][axis] - value)));
}

/** Parse `text` as a number. Return null unless it lies in [min, max]. */
function parseInRange(text, min, max) {
  const value = Number(text);
  return text && value >= min && value <= max ? value : null;
}

function formatEpsilon(epsilon) {
  return `ε = ${Number(epsilon.toPrecision(3))}`;
}

function buildVerticalLine(x, line) {
  return { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line };
}

class LinkedViews {
  /** `callbacks` are those of Panel, and onViewChange(view), which receives each committed state. */
  constructor(parent, callbacks) {
    this.callbacks = callbacks;
    this.root = appendElement("div", parent, { className: "tv-linked" });
    const controls = appendElement("div", this.root, { className: "tv-controls" });
    this.sliders = {
      layer: this.appendSlider(controls, "layer", "Layer", { min: 1, step: 1 }),
      filtration: this.appendSlider(
        controls, "filtration", "Filtration value", { min: 0, max: MAX_FILTRATION, step: 0.005 }),
    };
    const tokenRow = appendElement("div", this.root, { className: "tv-line" });
    this.tokenList = appendElement("div", tokenRow, { className: "tv-sentence", dir: "auto" });
    this.status = appendElement("div", tokenRow, { className: "tv-status" });
    const panelRow = appendElement("div", this.root, { className: "tv-pair" });
    this.cloudPanel = this.appendPanel(panelRow, "cloud", ({ trace, index }) => {
      if (trace === TOKEN_TRACE_INDEX) this.toggleToken(index);
    });
    this.barcodePanel = this.appendPanel(panelRow, "barcode", ({ index }) => this.toggleBar(index));
    this.trajectoryPanel = this.appendPanel(this.root, "trajectory", ({ x }) => this.commitState({ layer: x }));
    this.panels = [this.cloudPanel, this.barcodePanel, this.trajectoryPanel];
  }

  appendPanel(parent, name, onPointClick) {
    const beforeExport = () => this.stopPlayback();
    const callbacks = { __proto__: this.callbacks, onPointClick, beforeExport, onSelect: undefined };
    return new Panel(parent, callbacks, name);
  }

  appendSlider(parent, stateKey, label, range) {
    const row = appendElement("div", parent, { className: "tv-slider" });
    const playButton = appendElement("button", row, {
      ariaLabel: `Play ${label.toLowerCase()}`,
      onclick: () => this.togglePlayback(stateKey),
    });
    const output = appendElement("output", row);
    const input = appendElement("input", row, {
      type: "range", ...range, ariaLabel: label,
      oninput: () => this.setSliderValue(stateKey, input.valueAsNumber, null),
      onchange: () => this.commitState({}),
    });
    return { playButton, output, input };
  }

  async update(scene, options) {
    const questionKey = JSON.stringify([scene.question, options.provenance.study, scene.points.length]);
    const isSameQuestion = questionKey === this.questionKey;
    const isUnchanged = isSameQuestion && scene.id === this.scene.id && options.large === this.options.large;
    Object.assign(this, { scene, options, questionKey });
    // For the same question, `scene.start` repeats a state committed here, and may be stale.
    if (!isSameQuestion) this.initializeQuestion();
    if (!isUnchanged) await this.render();
  }

  /** Replace the state with `scene.start`, whose values are unvalidated query parameters. */
  restoreState() {
    const { start, tokens, points } = this.scene;
    const token = parseInRange(start.token, 0, tokens.length - 1);
    this.state = {
      layer: Math.round(parseInRange(start.layer, 1, points.length) ?? 1),
      filtration: parseInRange(start.reach, 0, MAX_FILTRATION) ?? MAX_FILTRATION,
      bar: start.bar || null,
      token: Number.isInteger(token) ? token : null,
      playback: null,
    };
  }

  initializeQuestion() {
    const { tokens, names, points } = this.scene;
    this.restoreState();
    this.sliders.layer.input.max = points.length;
    this.tokenList.replaceChildren();
    this.tokenButtons = tokens.map((text, index) => appendElement("button", this.tokenList, {
      textContent: text.trim() || names[index],
      className: /^\s/.test(text) ? "tv-spaced" : "",
      onclick: () => this.toggleToken(index),
    }));
  }

  toggleToken(token) {
    this.commitState({ token: token === this.state.token ? null : token, bar: null });
  }

  toggleBar(barIndex) {
    const bar = this.scene.edges[Math.round(this.state.layer) - 1][barIndex].join("-");
    this.commitState({ bar: bar === this.state.bar ? null : bar, token: null });
  }

  setSliderValue(stateKey, value, playback) {
    // A selected bar fixes the colours at its own ε, so moving ε deselects it.
    this.setState({ [stateKey]: value, playback, ...(stateKey === "filtration" && { bar: null }) });
  }

  stepLayer(offset) {
    const layer = clamp(Math.round(this.state.layer) + offset, 1, this.scene.points.length);
    this.commitState({ layer, playback: null });
  }

  /** Render a whole layer, because a frame between two layers is not data. */
  async stopPlayback() {
    if (!this.state.playback) return;
    this.commitState({ playback: null });
    await this.render();
  }

  /** Apply `changes`, and schedule at most one render for the next animation frame. */
  setState(changes) {
    Object.assign(this.state, changes);
    if (!this.state.playback) this.state.layer = Math.round(this.state.layer);
    this.frameRequestId ??= requestAnimationFrame(() => {
      this.frameRequestId = null;
      this.render();
    });
  }

  /** Apply `changes`, and pass the state to onViewChange as query parameter values. */
  commitState(changes) {
    this.setState(changes);
    const { layer, filtration, bar, token } = this.state;
    this.callbacks.onViewChange?.({
      layer: Math.round(layer),
      reach: filtration < MAX_FILTRATION ? filtration.toFixed(3) : "",
      bar: bar ?? "",
      token: token ?? "",
    });
  }

  /** Start or stop animating `stateKey`, which is "layer" or "filtration", towards its maximum. */
  togglePlayback(stateKey) {
    if (this.state.playback?.stateKey === stateKey) return this.commitState({ playback: null });
    const [min, max] = stateKey === "layer" ? [1, this.scene.points.length] : [0, MAX_FILTRATION];
    const startValue = this.state[stateKey] < max ? this.state[stateKey] : min;
    const startTime = performance.now();
    const playback = { stateKey };
    const advanceFrame = () => {
      if (this.state.playback !== playback || !this.root.isConnected) return;
      const elapsedSeconds = (performance.now() - startTime) / 1000;
      const value = startValue + elapsedSeconds / SECONDS_PER_UNIT[stateKey];
      if (value >= max) return this.commitState({ [stateKey]: max, playback: null });
      this.setSliderValue(stateKey, value, playback);
      requestAnimationFrame(advanceFrame);
    };
    this.setState({ playback, layer: Math.round(this.state.layer) });
    advanceFrame();
  }

  /** Derive the values that the views share from the scene and the state. */
  computeViewState() {
    const { scene, state } = this;
    const { colours } = scene;
    const tokenCount = scene.tokens.length;
    const layer = Math.round(state.layer);
    const edges = scene.edges[layer - 1];
    const lifetimes = scene.lifetimes[layer - 1];
    const maxLifetime = lifetimes.at(-1) ?? 0;
    const epsilon = state.filtration * maxLifetime;
    const activeEdgeCount = lifetimes.filter((lifetime) => lifetime <= epsilon).length;
    const selectedBarIndex = edges.findIndex((edge) => edge.join("-") === state.bar);
    const selectedEdge = edges[selectedBarIndex];
    // With a bar selected, show the components just before its edge enters the filtration.
    const components = computeComponents(edges, selectedEdge ? selectedBarIndex : activeEdgeCount, tokenCount);
    const mergedComponents = selectedEdge?.map((token) => components[token]);
    // The component that survives every merge has the first colour at every layer.
    const survivorId = computeComponents(edges, edges.length, tokenCount)[0].id;
    const colorIndices = assignColorIndices(components, survivorId, edges, scene.points[layer - 1], colours.groups.length);
    const tokenColors = components.map((component) => (
      (selectedEdge ? colours.sides[mergedComponents.indexOf(component)] : colours.groups[colorIndices.get(component)])
      ?? colours.alone));
    return {
      layer, edges, lifetimes, maxLifetime, epsilon, activeEdgeCount, selectedBarIndex, selectedEdge,
      mergedComponents, tokenColors, highlightedTokens: selectedEdge ?? [state.token],
    };
  }

  async render() {
    const viewState = this.computeViewState();
    const { provenance, footer } = this.options;
    const { layer } = viewState;
    const options = { ...this.options, provenance: { ...provenance, layer }, footer: { ...footer, layer } };
    const hasTrajectory = this.state.token !== null && viewState.edges.length > 0;
    this.renderControls(viewState);
    this.trajectoryPanel.root.hidden = !hasTrajectory;
    await Promise.all([
      this.cloudPanel.update(this.buildCloudChart(viewState), options),
      this.barcodePanel.update(this.buildBarcodeChart(viewState), options),
      hasTrajectory && this.trajectoryPanel.update(this.buildTrajectoryChart(viewState), options),
    ]);
  }

  renderControls(viewState) {
    const { state, sliders, scene: { isolated } } = this;
    const { layer, epsilon, activeEdgeCount, tokenColors, highlightedTokens } = viewState;
    const componentCount = this.tokenButtons.length - activeEdgeCount;
    sliders.layer.output.textContent = `Layer ${layer}`;
    sliders.filtration.output.textContent =
      `${formatEpsilon(epsilon)}: ${componentCount} component${componentCount > 1 ? "s" : ""}`;
    sliders.filtration.output.title = "The filtration value ε, and the number of connected components at ε";
    for (const [stateKey, { input, playButton }] of Object.entries(sliders)) {
      input.value = state[stateKey];
      playButton.ariaPressed = state.playback?.stateKey === stateKey;
    }
    for (const [token, button] of this.tokenButtons.entries()) {
      button.style.setProperty("--token-color", tokenColors[token]);
      button.ariaPressed = highlightedTokens.includes(token);
      button.classList.toggle("tv-isolated", Boolean(isolated?.wordTokens.includes(token)));
      button.dataset.mark = token === isolated?.wordTokens[0] ? isolated.mark : "";
    }
    this.status.textContent = this.describeSelection(viewState);
  }

  describeSelection({ edges, lifetimes, selectedBarIndex, mergedComponents }) {
    const { state, scene } = this;
    if (mergedComponents) {
      const sizes = mergedComponents.map(({ members }) => members.length).join(" and ");
      return `At ${formatEpsilon(lifetimes[selectedBarIndex])} this edge merges connected components of sizes ${sizes}.`;
    }
    if (state.bar) return "The selected edge is not in this layer's minimum spanning tree.";
    if (state.token === null || !edges.length) {
      return scene.isolated ? `${scene.isolated.mark} ${scene.isolated.description}` : "Click a bar or a token.";
    }
    const { neighbor } = findNearestNeighbor(edges, lifetimes, state.token);
    return `Its nearest neighbour is “${scene.names[neighbor]}”. The dotted line is its trajectory through the layers.`;
  }

  /** Copy a chart that Python styled for layer 1, and replace the number that ends its title. */
  cloneChart(name, layer) {
    const chart = structuredClone({ ...this.scene.charts[name], rows: [] });
    chart.title = chart.title.replace(/\d+$/, layer);
    chart.figure.layout.uirevision = this.questionKey + this.scene.space + (name === "cloud" ? this.scene.method : layer);
    return chart;
  }

  buildCloudChart({ layer, edges, activeEdgeCount, selectedEdge, tokenColors, highlightedTokens }) {
    const { scene, state } = this;
    const chart = this.cloneChart("cloud", layer);
    const [edgeTrace, tokenTrace] = chart.figure.data;
    const points = interpolatePoints(scene.points, state.layer);
    const dimensionCount = points[0].length;
    const buildLineTrace = (vertices, style) => (
      { ...edgeTrace, ...buildCoordinates(vertices, dimensionCount), line: { ...edgeTrace.line, ...style } });
    const getSegment = ([source, target]) => [points[source], points[target], null];
    const trajectory = state.token === null ? [] : scene.points.map((cloud) => cloud[state.token]);
    const isIsolated = (token) => token === scene.isolated?.token;
    const labels = scene.labels.map((label, token) => (
      highlightedTokens.includes(token) || isIsolated(token) ? `<b>${label}</b>` : label));
    const getScale = (token) => (token === state.token ? 1.6 : isIsolated(token) ? scene.isolated.scale : 1);
    const getOutlineWidth = (token) => (token === state.token ? 2 : 1.5 * isIsolated(token));
    const dimensionScale = dimensionCount > 2 ? 2 : 1; // in 3D, Plotly halves line widths and arrays of sizes
    chart.figure.data = [
      buildLineTrace(edges.slice(0, activeEdgeCount).flatMap(getSegment)),
      buildLineTrace(selectedEdge ? getSegment(selectedEdge) : [], { color: scene.colours.edge, width: 6 }),
      buildLineTrace(trajectory, { color: scene.colours.followed, dash: "dot", width: 2 * dimensionScale }),
      {
        ...tokenTrace, ...buildCoordinates(points, dimensionCount), hovertext: labels, text: labels,
        marker: {
          ...tokenTrace.marker, color: tokenColors, opacity: 1,
          size: points.map((_, token) => scene.markerSize * getScale(token) * dimensionScale),
          line: { color: scene.colours.outline, width: dimensionCount > 2 ? 0 : points.map((_, token) => getOutlineWidth(token)) },
        },
      },
    ];
    chart.caption = scene.captions[layer - 1];
    if (activeEdgeCount < edges.length) {
      chart.caption += ` The filtration includes ${activeEdgeCount} of ${edges.length} edges.`;
    }
    chart.rows = scene.points[layer - 1].map(([x, y, z], index) => (
      { position: index + 1, token: scene.names[index], x, y, ...(dimensionCount > 2 && { z }) }));
    return chart;
  }

  buildBarcodeChart(viewState) {
    const { layer, edges, lifetimes, maxLifetime, epsilon, activeEdgeCount, selectedBarIndex, tokenColors } = viewState;
    const { state, scene: { colours, isolated, labels, names } } = this;
    const chart = this.cloneChart("barcode", layer);
    const { data: [barTrace], layout } = chart.figure;
    const getBarColor = (edge, barIndex) => {
      if (barIndex === selectedBarIndex) return colours.edge;
      if (selectedBarIndex >= 0) return barIndex < selectedBarIndex ? tokenColors[edge[0]] : colours.alone;
      return barIndex < activeEdgeCount ? tokenColors[edge[0]] : colours.alone;
    };
    barTrace.x = lifetimes;
    barTrace.hovertext = edges.map(([source, target]) => `${labels[source]} – ${labels[target]}`);
    if (isolated) {
      const firstMergeIndex = edges.findIndex((edge) => edge.includes(isolated.token));
      barTrace.text = edges.map((_, barIndex) => (barIndex === firstMergeIndex ? isolated.mark : ""));
    }
    barTrace.marker.color = edges.map(getBarColor);
    barTrace.marker.line = { color: colours.outline, width: edges.map((edge) => 2 * edge.includes(state.token)) };
    layout.hovermode = "y"; // makes the whole row of a short bar clickable
    layout.yaxis.labelalias = { ...barTrace.hovertext };
    layout.xaxis.range = [0, 1.08 * maxLifetime || 1];
    layout.shapes =
      state.filtration < MAX_FILTRATION ? [buildVerticalLine(epsilon, { color: colours.edge, width: 3 })] : [];
    chart.rows = edges.map(([source, target], barIndex) => (
      { from: names[source], to: names[target], birth: 0, death: lifetimes[barIndex] }));
    return chart;
  }

  /** Plot the selected token's nearest-neighbour distance at each layer. */
  buildTrajectoryChart({ layer }) {
    const { scene, state: { token } } = this;
    const chart = this.cloneChart("journey", layer);
    const { data: [trace], layout } = chart.figure;
    const neighbors = scene.edges.map((edges, index) => findNearestNeighbor(edges, scene.lifetimes[index], token));
    const labels = neighbors.map(({ neighbor }) => scene.labels[neighbor]);
    Object.assign(trace, {
      x: neighbors.map((_, index) => index + 1),
      y: neighbors.map(({ relativeDistance }) => relativeDistance),
      customdata: labels,
      hovertext: labels.map((label, index) => (label === labels[index - 1] ? "" : label)),
    });
    layout.xaxis.range = [0, neighbors.length + 1];
    layout.yaxis.range = [0, 1.3 * Math.max(1, ...trace.y)];
    layout.shapes = [buildVerticalLine(layer, { dash: "dot" })];
    chart.title = `“${scene.names[token]}” through the layers`;
    chart.rows = neighbors.map(({ neighbor, distance, relativeDistance }, index) => ({
      layer: index + 1, token: scene.names[token], nearest: scene.names[neighbor], distance, relative: relativeDistance,
    }));
    return chart;
  }
}
