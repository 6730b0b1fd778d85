// Renders the day's schedule as a table for each study, with a row for each subject.

import { createButton, createElement, showErrorToast } from "./dom.js";
import { adaptMessage } from "./format.js";
import { formatPhase, formatWeight } from "./slots.js";
import { DECISION_KINDS, openCareForm, openDecisionForm, openWeightForm } from "./subject-forms.js";

/** @typedef {import("./api.js").Slot} Slot */

const HEADINGS = ["Subject", "Squad", "Chamber", "Group", "Today", "Phase", "Weight", "Record"];
const NO_SUBJECTS_MESSAGE =
  "No study lists a subject. Studies go in the folder “studies” beside the rack file.";

/**
 * Returns a table for each study in `slots`, or a message if there is none.
 * @param {Slot[]} slots
 */
export function createStudyTables(slots) {
  if (slots.length === 0) return [createElement("p", {}, NO_SUBJECTS_MESSAGE)];
  const tables = [];
  for (const [study, studySlots] of Map.groupBy(slots, (slot) => slot.study)) {
    const headingCells = HEADINGS.map((heading) => createElement("th", {}, heading));
    const table = createElement(
      "table",
      {},
      createElement("caption", {}, study),
      createElement("thead", {}, createElement("tr", {}, ...headingCells)),
      createElement("tbody", {}, ...studySlots.map(createRow)),
    );
    tables.push(table);
  }
  return tables;
}

/** @param {Slot} slot */
function createRow(slot) {
  const actions = createElement(
    "footer",
    {},
    createButton("Weigh", () => openWeightForm(slot.subject)),
    createButton("Care", () => openCareForm(slot.subject)),
    createDecisionMenu(slot),
  );
  return createElement(
    "tr",
    { className: slot.state, id: `${slot.study}\n${slot.subject}`, tabIndex: -1 },
    createElement("th", { scope: "row" }, slot.subject),
    createElement("td", { className: "squad" }, `${slot.squad ?? ""}`),
    createElement("td", { className: "chamber" }, slot.chamber ?? ""),
    createElement("td", { className: "group" }, slot.group ?? ""),
    createStateCell(slot),
    createPhaseCell(slot),
    createElement("td", { className: slot.underweight ? "underweight" : "" }, formatWeight(slot)),
    createElement("td", {}, actions),
  );
}

/**
 * Returns the cell with the subject's state, its warnings and its latest exclusion.
 * @param {Slot} slot
 */
function createStateCell({ state, remark, warnings, exclusions }) {
  const notes = [...warnings.map(adaptMessage), ...exclusions.slice(-1)];
  if (exclusions.length > 1) notes.push(`and ${exclusions.length - 1} earlier`);
  return createElement(
    "td",
    {},
    createElement("span", { className: "state" }, state),
    ` ${adaptMessage(remark ?? "")}`,
    ...createNotes(notes),
  );
}

/** @param {Slot} slot */
function createPhaseCell(slot) {
  const notes = [slot.protocol ?? ""];
  if (slot.next) notes.push(`next: ${slot.next}`);
  const title = slot.settings.join(" ");
  return createElement("td", { title }, formatPhase(slot), ...createNotes(notes));
}

/**
 * Returns a line of small print for each of `texts` that is not empty.
 * @param {string[]} texts
 */
function createNotes(texts) {
  return texts.filter(Boolean).map((text) => createElement("small", {}, text));
}

/**
 * Returns a drop-down list that opens the form of the selected decision, and then resets itself.
 * @param {Slot} slot
 */
function createDecisionMenu(slot) {
  const options = [createElement("option", {}, "More")];
  for (const [kind, { label }] of Object.entries(DECISION_KINDS)) {
    if (isDecisionApplicable(kind, slot.state)) {
      options.push(createElement("option", { value: kind }, label));
    }
  }
  const menu = createElement("select", { ariaLabel: "More" }, ...options);
  menu.onchange = () => {
    menu.focus();
    if (menu.selectedIndex !== 0) openDecisionForm(slot, menu.value).catch(showErrorToast);
    menu.selectedIndex = 0;
  };
  return menu;
}

/**
 * @param {string} kind A key of `DECISION_KINDS`.
 * @param {string} subjectState
 */
function isDecisionApplicable(kind, subjectState) {
  switch (kind) {
    case "withdraw":
      return subjectState !== "withdrawn";
    case "reinstate":
      return subjectState === "withdrawn";
    case "accept":
      return subjectState === "held";
    default:
      return true;
  }
}
