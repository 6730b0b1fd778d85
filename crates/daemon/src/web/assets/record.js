// Draws a cumulative record: a line for each device, with a pip for each reinforcer.

/** @typedef {import("./api.js").CumulativeRecord} CumulativeRecord */
/** @typedef {import("./api.js").SessionSummary} SessionSummary */
/** @typedef {import("./api.js").DeviceSeries & {responseCount: number, colourProperty: string}} VisibleSeries */

const MARGIN_PX = 6;
const PIP_LENGTH_PX = 4;
const LINE_WIDTH_PX = 1.6;
const PIP_WIDTH_PX = 0.9;
const FREE_PELLET_TICK_WIDTH_PX = 1.5;
/** The number of `--pen-N` properties in page.css. */
const COLOUR_COUNT = 6;
const MIN_AXIS_RESPONSES = 20;
/** While a session runs, the time axis is at least this long, and extends past the present. */
const MIN_RUNNING_AXIS_S = 60;
const RUNNING_AXIS_FACTOR = 1.05;

/**
 * Returns the series that have responses. Magazine entries are included only if no other has any.
 * @param {CumulativeRecord | null} record
 * @returns {VisibleSeries[]}
 */
export function listVisibleSeries(record) {
  const activeSeries = [];
  for (const [index, series] of (record?.pens ?? []).entries()) {
    const responseCount = series.responses.reduce((total, count) => total + count, 0);
    if (responseCount === 0) continue;
    activeSeries.push({
      ...series,
      responseCount,
      colourProperty: `--pen-${index % COLOUR_COUNT}`,
    });
  }
  const operandumSeries = activeSeries.filter((series) => !series.magazine);
  return operandumSeries.length > 0 ? operandumSeries : activeSeries;
}

/** Converts times and response counts to canvas coordinates, in CSS pixels. */
class Axes {
  /**
   * @param {{width: number, height: number}} size
   * @param {SessionSummary} summary
   * @param {VisibleSeries[]} allSeries
   */
  constructor({ width, height }, summary, allSeries) {
    this.width = width;
    this.height = height;
    this.elapsedS = summary.duration_s;
    this.maxTimeS = summary.ending
      ? Math.max(this.elapsedS, 1)
      : Math.max(this.elapsedS * RUNNING_AXIS_FACTOR, MIN_RUNNING_AXIS_S);
    this.maxCount = Math.max(
      MIN_AXIS_RESPONSES,
      ...allSeries.map((series) => series.responseCount),
    );
  }

  /** @param {number} timeS A later time than the session has reached is clamped. */
  computeX(timeS) {
    const fraction = Math.min(timeS, this.elapsedS) / this.maxTimeS;
    return MARGIN_PX + fraction * (this.width - 2 * MARGIN_PX);
  }

  /** @param {number} count */
  computeY(count) {
    return this.height - MARGIN_PX - (count / this.maxCount) * (this.height - 2 * MARGIN_PX);
  }
}

/**
 * Resizes and clears `canvas`, and draws `record` with the gaps in `summary` if both are given.
 * @param {HTMLCanvasElement} canvas
 * @param {CumulativeRecord | null} record
 * @param {SessionSummary | undefined} summary
 */
export function drawCumulativeRecord(canvas, record, summary) {
  const size = { width: canvas.clientWidth, height: canvas.clientHeight };
  canvas.width = size.width * devicePixelRatio;
  canvas.height = size.height * devicePixelRatio;
  const context = canvas.getContext("2d");
  if (!context || !record || !summary) return;
  context.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const allSeries = listVisibleSeries(record);
  const axes = new Axes(size, summary, allSeries);
  const binWidthS = record.bin_us / 1e6;

  context.fillStyle = style.getPropertyValue("--gap");
  for (const gap of summary.gaps) {
    const startX = axes.computeX(gap.time_s);
    const endX = axes.computeX(gap.time_s + (gap.length_s ?? axes.elapsedS));
    context.fillRect(startX, 0, endX - startX, size.height);
  }

  context.fillStyle = style.getPropertyValue("--ink");
  for (const [binIndex, freePelletCount] of record.unearned.entries()) {
    if (!freePelletCount) continue;
    const x = axes.computeX((binIndex + 1) * binWidthS);
    context.fillRect(x, size.height - MARGIN_PX, FREE_PELLET_TICK_WIDTH_PX, MARGIN_PX);
  }

  for (const series of allSeries) {
    context.strokeStyle = style.getPropertyValue(series.colourProperty);
    drawSeries(context, axes, series, binWidthS);
  }
}

/**
 * Strokes the line of `series`, with a pip at the end of each bin that has a pellet.
 * @param {CanvasRenderingContext2D} context
 * @param {Axes} axes
 * @param {VisibleSeries} series
 * @param {number} binWidthS
 */
function drawSeries(context, axes, series, binWidthS) {
  const line = new Path2D(`M${axes.computeX(0)} ${axes.computeY(0)}`);
  const pips = new Path2D();
  const binCount = Math.max(series.responses.length, series.pellets.length);
  let cumulativeCount = 0;
  for (let binIndex = 0; binIndex < binCount; binIndex++) {
    cumulativeCount += series.responses[binIndex] ?? 0;
    const x = axes.computeX((binIndex + 1) * binWidthS);
    const y = axes.computeY(cumulativeCount);
    line.lineTo(x, y);
    if (series.pellets[binIndex]) {
      pips.moveTo(x, y);
      pips.lineTo(x + PIP_LENGTH_PX, y + PIP_LENGTH_PX + 1);
    }
  }
  line.lineTo(axes.computeX(axes.elapsedS), axes.computeY(cumulativeCount));
  context.lineWidth = LINE_WIDTH_PX;
  context.stroke(line);
  context.lineWidth = PIP_WIDTH_PX;
  context.stroke(pips);
}
