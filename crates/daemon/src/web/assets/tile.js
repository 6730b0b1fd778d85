// One chamber's tile. Its elements are created once and then updated, so that no button moves or is
// replaced during a click.

import { hasPassedBoxCheckToday, openBoxCheckForm, openManualOutputForm } from "./box-check.js";
import {
  controlSession,
  deliverPellet,
  openNoteForm,
  openParameterForm,
  openStopForm,
} from "./controls.js";
import { sendCommand } from "./daemon.js";
import { createButton, createElement, restoreFocus, setText } from "./dom.js";
import { adaptMessage, formatDuration, formatIdentifier, joinNonEmpty } from "./format.js";
import { drawCumulativeRecord, listVisibleSeries } from "./record.js";
import { formatPhase } from "./slots.js";
import { openStartForm } from "./start.js";

/** @typedef {import("./api.js").ChamberStatus} ChamberStatus */
/** @typedef {import("./api.js").CumulativeRecord} CumulativeRecord */
/** @typedef {import("./api.js").SessionSummary} SessionSummary */
/** @typedef {import("./api.js").Slot} Slot */

/** @type {Record<string, string>} */
const DELIVERY_LABELS_BY_KIND = {
  pump: "infusions",
  dipper: "dips",
  valve: "drops",
  shocker: "shocks",
};

/**
 * Returns a message for each active alarm, a failed close, and a failed box check.
 * @param {ChamberStatus} status
 */
export function listAlarms({ alarms, last, tested: boxCheck, session }) {
  const messages = alarms.filter(Boolean);
  if (last?.error) messages.push(`${last.subject}: ${last.error}`);
  if (!session && boxCheck?.failures.length) {
    messages.push(`Failed its box check: ${boxCheck.failures.join("; ")}`);
  }
  return messages;
}

/**
 * @param {string} label
 * @param {string | number} value
 * @param {Partial<HTMLSpanElement>} properties
 */
function createLabelledValue(label, value, properties = {}) {
  return createElement("span", properties, `${label} `, createElement("b", {}, `${value}`));
}

/**
 * Returns the count of each reinforcer. Zero pellets are omitted if another reinforcer is shown.
 * @param {SessionSummary} summary
 */
function createReinforcerCounts({ pellets, pulses, given: otherDeliveries = {} }) {
  const hasFeeder = Object.keys(pulses).some((device) => !(device in otherDeliveries));
  const elements = [];
  for (const [device, { kind, count }] of Object.entries(otherDeliveries)) {
    if (count === 0 && hasFeeder) continue;
    const label = DELIVERY_LABELS_BY_KIND[kind] ?? formatIdentifier(device);
    elements.push(createLabelledValue(label, count, { className: "pellets" }));
  }
  if (pellets > 0 || elements.length === 0) {
    elements.unshift(createLabelledValue("pellets", pellets, { className: "pellets" }));
  }
  return elements;
}

/**
 * Returns the number of trials, if there are any, and the protocol's counters to two decimals.
 * @param {SessionSummary} summary
 */
function createCounterValues({ counters, trials }) {
  const values = trials ? { trials, ...counters } : { ...counters };
  return Object.entries(values).map(([name, value]) => {
    const displayed = typeof value === "number" ? Number(value.toFixed(2)) : (value ?? "–");
    return createLabelledValue(formatIdentifier(name), displayed);
  });
}

/**
 * Returns the slot of the subject whose start last failed, or else the first of `dueSlots`.
 * @param {ChamberStatus} status
 * @param {Slot[]} dueSlots
 * @returns {Slot | undefined}
 */
function selectNextSlot(status, dueSlots) {
  const failedSubject = status.reminders.findLast((reminder) => reminder.unstarted)?.unstarted;
  return dueSlots.find((slot) => slot.subject === failedSubject) ?? dueSlots[0];
}

/** A tile's three rows of buttons, of which one is visible. */
class TileControls {
  /** The session that the tile shows, to which the buttons apply. */
  #target;
  /** @type {string | undefined} */
  #nextSubject;
  #pauseButton = createButton("Pause", () => controlSession(this.#target, "pause"));
  #resumeButton = createButton("Resume", () => controlSession(this.#target, "resume"), "primary");
  #runningFooter = createElement(
    "footer",
    {},
    this.#pauseButton,
    this.#resumeButton,
    createButton("Feed", () => deliverPellet(this.#target)),
    createButton("Note", () => openNoteForm(this.#target)),
    createButton("Set", () => openParameterForm(this.#target)),
    createButton("Stop", () => openStopForm(this.#target), "stop"),
  );
  #cancelFooter = createElement(
    "footer",
    {},
    createButton("Cancel", () => controlSession(this.#target, "cancel"), "stop"),
  );
  #idleFooter;

  /**
   * @param {string} chamber
   * @param {HTMLElement} inputReadout The element to show during manual operation.
   */
  constructor(chamber, inputReadout) {
    this.#target = { chamber, subject: "", session: "" };
    this.#idleFooter = createElement(
      "footer",
      {},
      createButton("Start", () => openStartForm(chamber, this.#nextSubject), "primary"),
      createButton("Test box", () => openBoxCheckForm(chamber)),
      createButton("By hand", () => openManualOutputForm(chamber, inputReadout)),
    );
    this.footers = [this.#runningFooter, this.#cancelFooter, this.#idleFooter];
  }

  /**
   * Shows the buttons that apply to `status`, and points them at its session.
   * @param {ChamberStatus} status
   * @param {string | undefined} nextSubject
   */
  update({ chamber, state, session, armed }, nextSubject) {
    const openSession = session ?? armed;
    this.#target = {
      chamber,
      subject: openSession?.subject ?? "",
      session: openSession?.folder ?? "",
    };
    this.#nextSubject = nextSubject;

    let visibleFooter = this.#idleFooter;
    if (armed || state === "testing") visibleFooter = this.#cancelFooter;
    else if (session) visibleFooter = this.#runningFooter;
    for (const footer of this.footers) footer.hidden = footer !== visibleFooter;

    const canResume = state === "paused" || state === "interrupted";
    this.#resumeButton.hidden = !canResume;
    this.#pauseButton.hidden = canResume;
  }
}

/** A chamber's reminders, with the button that acknowledges exactly those displayed. */
class ReminderPanel {
  /** @type {string[]} */
  #texts = [];
  #textElement = createElement("span");

  /** @param {string} chamber */
  constructor(chamber) {
    const button = createButton("Seen", () =>
      sendCommand({ acknowledge: { chamber, reminders: this.#texts } }),
    );
    this.element = createElement("div", { className: "reminder" }, this.#textElement, button);
  }

  /** @param {ChamberStatus} status */
  update(status) {
    this.#texts = status.reminders.map((reminder) => reminder.text);
    setText(this.#textElement, adaptMessage(this.#texts.join("\n")));
    this.element.hidden = this.#texts.length === 0;
  }
}

/** The display and controls of one chamber. */
export class ChamberTile {
  #subjectHeading = createElement("h2");
  #stateLabel = createElement("span", { className: "state" });
  #phaseLine = createElement("p", { className: "phase" });
  #elapsedTime = createElement("p", { className: "time" });
  #progressBar = createElement("progress");
  #canvas = createElement("canvas", { role: "img", ariaLabel: "Cumulative record" });
  #legend = createElement("p", { className: "legend" });
  #alarmText = createElement("p", { className: "alarm" });
  #countsLine = createElement("p", { className: "counts" });
  #promptText = createElement("p", { className: "next" });
  #inputReadout = createElement("p", { className: "inputs" });
  #reminders;
  #controls;
  /** @type {CumulativeRecord | null} */
  #record = null;
  /** @type {SessionSummary | undefined} */
  #summary;

  /** @param {string} chamber */
  constructor(chamber) {
    this.#reminders = new ReminderPanel(chamber);
    this.#controls = new TileControls(chamber, this.#inputReadout);
    const chamberLabel = createElement("span", { className: "number" }, chamber);
    this.element = createElement(
      "article",
      { ariaLabel: `Chamber ${chamber}`, id: `chamber ${chamber}`, tabIndex: -1 },
      createElement(
        "header",
        {},
        chamberLabel,
        this.#subjectHeading,
        this.#elapsedTime,
        this.#stateLabel,
      ),
      this.#phaseLine,
      this.#progressBar,
      createElement("figure", {}, this.#canvas, this.#legend, this.#promptText),
      this.#alarmText,
      this.#reminders.element,
      this.#countsLine,
      ...this.#controls.footers,
    );
  }

  /**
   * Updates everything but the canvas, which `drawRecord` draws.
   * @param {ChamberStatus} status
   * @param {CumulativeRecord | null} record
   * @param {Slot[]} dueSlots The subjects that are due in this chamber, in squad order.
   */
  update(status, record, dueSlots) {
    const focusedElement = document.activeElement;
    const nextSlot = selectNextSlot(status, dueSlots);
    // An armed session replaces the previous one on the tile.
    const lastSession = status.armed ? null : status.last;
    this.#record = status.session || lastSession ? record : null;
    this.#summary = status.session ?? lastSession?.summary;

    this.#renderState(status, status.state === "idle" && lastSession ? "ended" : status.state);
    this.#renderSession(status, status.session ?? status.armed ?? lastSession);
    this.#reminders.update(status);
    this.#renderPrompt(status, nextSlot);
    this.#renderCounts();
    this.#renderLegend();
    this.#controls.update(status, nextSlot?.subject);
    if (this.element.contains(focusedElement)) restoreFocus(focusedElement);
  }

  /** Draws the cumulative record from the latest `update`. */
  drawRecord() {
    drawCumulativeRecord(this.#canvas, this.#record, this.#summary);
  }

  /**
   * @param {ChamberStatus} status
   * @param {string} displayedState
   */
  #renderState(status, displayedState) {
    const alarms = listAlarms(status);
    this.element.className = `${displayedState} ${alarms.length > 0 ? "alarmed" : ""}`;
    setText(this.#stateLabel, displayedState);
    // An open session's own alarm already reports a lost board.
    const hasSessionAlarm = (status.session ?? status.armed) && alarms.length > 0;
    const messages = hasSessionAlarm ? alarms : [status.trouble, ...alarms];
    setText(this.#alarmText, adaptMessage(joinNonEmpty(messages, "\n")));
  }

  /**
   * @param {ChamberStatus} status
   * @param {import("./api.js").SessionInfo | null} info The session that the tile shows.
   */
  #renderSession(status, info) {
    const summary = this.#summary;
    setText(this.#subjectHeading, info?.subject ?? "");
    setText(this.#elapsedTime, summary ? formatDuration(summary.duration_s) : "");
    const study = info?.study;
    const details = [study?.phase, study?.treatment, study?.group, info?.protocol];
    if (!status.session && summary?.ending) {
      details.unshift(`end: ${formatIdentifier(summary.ending)}`);
    }
    this.#phaseLine.title = joinNonEmpty(details, " · ");
    setText(this.#phaseLine, this.#phaseLine.title);
    this.#progressBar.value = status.session?.fraction ?? 0;
  }

  /**
   * @param {ChamberStatus} status
   * @param {Slot | undefined} nextSlot
   */
  #renderPrompt(status, nextSlot) {
    const prompt = formatIdentifier(status.prompt ?? "");
    setText(this.#inputReadout, prompt.replaceAll(", ", "\n"));
    const lines = [prompt];
    if (!status.session && hasPassedBoxCheckToday(status)) lines.push("Passed today’s box check");
    if (status.armed) {
      lines.push(`Starts on ${formatIdentifier(status.armed.on)}`);
    } else if (nextSlot && !status.session) {
      lines.push(`Next: ${nextSlot.subject} · ${formatPhase(nextSlot)}`);
    }
    setText(this.#promptText, joinNonEmpty(lines, "\n"));
  }

  #renderCounts() {
    const summary = this.#summary;
    const counts = summary
      ? [...createReinforcerCounts(summary), ...createCounterValues(summary)]
      : [];
    this.#countsLine.replaceChildren(...counts);
    this.#countsLine.title = counts.map((count) => count.textContent).join("\n");
  }

  #renderLegend() {
    const entries = [];
    for (const series of listVisibleSeries(this.#record)) {
      const entry = createLabelledValue(formatIdentifier(series.device), series.responseCount);
      entry.style.color = `var(${series.colourProperty})`;
      entries.push(entry);
    }
    this.#legend.replaceChildren(...entries);
  }
}
