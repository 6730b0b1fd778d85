// Zooms the raster by redrawing its own SVG, so that the displayed range is also saved and printed.
// Times are in seconds. The enclosing function keeps these names out of the page's global scope.
(() => {
  const MIN_SPAN_S = 0.1;
  const TIME_RESOLUTION_S = 0.001;
  const MAX_AXIS_INTERVALS = 10;
  const MAX_FULL_WIDTH_EVENTS = 1000;
  const MIN_DRAG_PIXELS = 4;

  /**
   * Returns the event times that `intervalsMs` encodes as successive differences.
   *
   * @param {number[]} intervalsMs
   */
  function decodeEventTimes(intervalsMs) {
    const times = [];
    let totalMs = 0;
    for (const intervalMs of intervalsMs) {
      totalMs += intervalMs;
      times.push(totalMs / 1000);
    }
    return times;
  }

  /**
   * Returns a round interval between ticks that divides `span` into at most MAX_AXIS_INTERVALS.
   *
   * @param {number} span
   */
  function chooseTickInterval(span) {
    const powerOfTen = 10 ** Math.floor(Math.log10(span / MAX_AXIS_INTERVALS));
    for (const factor of [1, 2, 5]) {
      if (span / (factor * powerOfTen) <= MAX_AXIS_INTERVALS) return factor * powerOfTen;
    }
    return 10 * powerOfTen;
  }

  /** The rows and the time axis of a raster, drawn for a range of the session. */
  class RasterPlot {
    /**
     * Measures and removes the static rows and axis of `svg`, and adds a layer to redraw them in.
     *
     * @param {SVGSVGElement} svg
     * @param {number[][]} timesByRow
     * @param {number} sessionEnd
     */
    constructor(svg, timesByRow, sessionEnd) {
      this.svg = svg;
      this.timesByRow = timesByRow;
      this.sessionEnd = sessionEnd;
      this.rangeStart = 0;
      this.span = sessionEnd;
      this.unitsPerPixel = svg.viewBox.baseVal.width / svg.width.baseVal.value;

      // The rows are the last lines drawn, and each spans the time axis.
      const lines = [...svg.querySelectorAll("polyline")];
      const rowLines = lines.splice(-timesByRow.length);
      this.rowBoxes = rowLines.map((line) => line.getBBox());
      this.plotLeft = this.rowBoxes[0].x;
      this.plotWidth = this.rowBoxes[0].width;

      const plotBottom = this.rowBoxes[0].y + this.rowBoxes[0].height;
      const ticks = lines.filter((line) => {
        const box = line.getBBox();
        return box.y > plotBottom && box.width === 0;
      });
      const labels = [...svg.querySelectorAll("text")].filter((text) => {
        const isBelowPlot = Number(text.getAttribute("y")) > plotBottom;
        return isBelowPlot && Number.isFinite(Number(text.textContent));
      });
      this.tickBox = ticks[0].getBBox();
      this.labelTemplate = labels[0];

      for (const element of [...rowLines, ...ticks, ...labels]) element.remove();
      this.layer = svg.appendChild(document.createElementNS(svg.namespaceURI, "g"));
    }

    /**
     * Appends an SVG element to the redrawn layer, and returns it.
     *
     * @param {string} tagName
     * @param {Record<string, string | number>} attributes
     */
    addElement(tagName, attributes) {
      const element = document.createElementNS(this.svg.namespaceURI, tagName);
      for (const [name, value] of Object.entries(attributes)) {
        element.setAttribute(name, `${value}`);
      }
      return this.layer.appendChild(element);
    }

    /**
     * Returns the SVG x coordinate of `time` in the displayed range.
     *
     * @param {number} time
     */
    convertToX(time) {
      return this.plotLeft + ((time - this.rangeStart) / this.span) * this.plotWidth;
    }

    /**
     * Returns the session time under the pointer of `event`.
     *
     * @param {PointerEvent} event
     */
    getPointerTime(event) {
      const screenPoint = new DOMPoint(event.clientX, event.clientY);
      const { x } = screenPoint.matrixTransform(this.svg.getScreenCTM()?.inverse());
      return this.rangeStart + ((x - this.plotLeft) / this.plotWidth) * this.span;
    }

    /**
     * Displays `span` seconds from `start`, clamped to the session.
     *
     * @param {number} start
     * @param {number} span
     */
    drawRange(start, span) {
      this.span = Math.min(this.sessionEnd, Math.max(MIN_SPAN_S, span));
      this.rangeStart = Math.max(0, Math.min(this.sessionEnd - this.span, start));
      this.layer.replaceChildren();
      this.drawRows();
      this.drawAxis();
    }

    /** Draws a path for each row, with at most one mark at each whole x coordinate. */
    drawRows() {
      const rangeEnd = this.rangeStart + this.span + TIME_RESOLUTION_S;
      for (const [rowIndex, times] of this.timesByRow.entries()) {
        const box = this.rowBoxes[rowIndex];
        const visibleTimes = times.filter((time) => time >= this.rangeStart && time <= rangeEnd);
        const columns = new Set(visibleTimes.map((time) => Math.round(this.convertToX(time))));
        const widthInPixels = visibleTimes.length > MAX_FULL_WIDTH_EVENTS ? 0.5 : 1;
        this.addElement("path", {
          d: [...columns].map((x) => `M${x} ${box.y}v${box.height}`).join(""),
          stroke: "#1c2430",
          "stroke-width": this.unitsPerPixel * widthInPixels,
        });
      }
    }

    /** Draws the ticks and labels of the time axis. */
    drawAxis() {
      const interval = chooseTickInterval(this.span);
      const rangeEnd = this.rangeStart + this.span;
      const firstIndex = Math.ceil(this.rangeStart / interval);
      for (let index = firstIndex; index * interval <= rangeEnd; index++) {
        const time = index * interval;
        const x = this.convertToX(time);
        this.addElement("path", {
          d: `M${x} ${this.tickBox.y}v${this.tickBox.height}`,
          stroke: "#000",
          "stroke-width": this.unitsPerPixel,
        });
        const label = /** @type {Element} */ (this.labelTemplate.cloneNode());
        label.setAttribute("x", `${x}`);
        label.textContent = `${Number(time.toFixed(3))}`;
        this.layer.appendChild(label);
      }
    }
  }

  /**
   * Highlights the range that is dragged from `downEvent`, and zooms to it on release.
   *
   * @param {RasterPlot} plot
   * @param {PointerEvent} downEvent
   */
  function startDrag(plot, downEvent) {
    const { svg } = plot;
    const anchorTime = plot.getPointerTime(downEvent);
    const highlight = plot.addElement("rect", {
      y: 0,
      height: plot.tickBox.y,
      fill: "#0072b2",
      opacity: 0.2,
    });

    /** @param {PointerEvent} event */
    function updateHighlight(event) {
      const anchorX = plot.convertToX(anchorTime);
      const pointerX = plot.convertToX(plot.getPointerTime(event));
      highlight.setAttribute("x", `${Math.min(anchorX, pointerX)}`);
      highlight.setAttribute("width", `${Math.abs(pointerX - anchorX)}`);
    }

    /** @param {PointerEvent} event */
    function endDrag(event) {
      svg.onpointermove = null;
      svg.onpointerup = null;
      svg.onpointercancel = null;
      const distance = Math.abs(event.clientX - downEvent.clientX);
      if (event.type === "pointerup" && distance > MIN_DRAG_PIXELS) {
        const pointerTime = plot.getPointerTime(event);
        plot.drawRange(Math.min(anchorTime, pointerTime), Math.abs(pointerTime - anchorTime));
      } else {
        highlight.remove();
      }
    }

    svg.setPointerCapture(downEvent.pointerId);
    svg.onpointermove = updateHighlight;
    svg.onpointerup = endDrag;
    svg.onpointercancel = endDrag;
  }

  /**
   * Adds the buttons that zoom and pan `plot`.
   *
   * @param {RasterPlot} plot
   */
  function addZoomButtons(plot) {
    const actionsByLabel = {
      "Zoom in (or drag across the plot)": () =>
        plot.drawRange(plot.rangeStart + plot.span / 4, plot.span / 2),
      "Zoom out": () => plot.drawRange(plot.rangeStart - plot.span / 2, plot.span * 2),
      Earlier: () => plot.drawRange(plot.rangeStart - plot.span / 2, plot.span),
      Later: () => plot.drawRange(plot.rangeStart + plot.span / 2, plot.span),
      "Whole session": () => plot.drawRange(0, plot.sessionEnd),
    };
    for (const [label, action] of Object.entries(actionsByLabel)) {
      const button = document.createElement("button");
      button.textContent = label;
      button.onclick = action;
      button.style.marginLeft = "1.2rem";
      plot.svg.parentElement?.append(button);
    }
  }

  const container = document.getElementById("raster");
  const svg = container?.querySelector("svg");
  if (!container || !svg) return;

  /** @type {number[][]} */
  const intervalsByRow = JSON.parse(container.dataset.steps ?? "[]");
  const sessionEnd = Number(container.dataset.end);
  const plot = new RasterPlot(svg, intervalsByRow.map(decodeEventTimes), sessionEnd);
  svg.style.cssText = "cursor: crosshair; user-select: none; touch-action: pan-y";
  svg.onpointerdown = (event) => startDrag(plot, event);
  addZoomButtons(plot);
  plot.drawRange(0, sessionEnd);
})();
