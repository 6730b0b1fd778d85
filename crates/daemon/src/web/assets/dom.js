// Creates and updates elements. A string is only ever inserted as text, never as markup.

import { formatError } from "./format.js";

/** @typedef {Node | string} Child */

const SUCCESS_TOAST_MS = 4000;
const PROBLEM_TOAST_MS = 20_000;

/** The window event that follows a user's action, after which the page reloads its data. */
export const ACTION_EVENT = "acted";

/**
 * Returns a new element with `properties` and `children`.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...Child} children
 */
export function createElement(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  Object.assign(element, properties);
  return element;
}

/**
 * Returns the element with `id`, which must exist in index.html.
 * @param {string} id
 */
export function getElement(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Sets the text of `element` only if it differs, so that it stays selected and is announced once.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Shows `text` until it is clicked or times out. One with a `className` is shown for longer.
 * @param {string} text
 */
export function showToast(text, className = "") {
  const toast = createElement("p", { className, onclick: () => toast.remove() }, text);
  getElement("toasts").append(toast);
  setTimeout(() => toast.remove(), className ? PROBLEM_TOAST_MS : SUCCESS_TOAST_MS);
}

/**
 * Shows the message of `error` as a toast.
 * @param {unknown} error
 */
export function showErrorToast(error) {
  showToast(formatError(error), "bad");
}

/**
 * Runs `action`, shows its result if that is a string, and makes the page reload its data.
 * @param {() => unknown} action
 */
export async function runAction(action) {
  const result = await action();
  if (typeof result === "string") showToast(result);
  dispatchEvent(new Event(ACTION_EVENT));
}

/**
 * If an update has removed the focus, moves it to the equivalent control, or else to its container.
 * @param {Element | null} previous The element that had the focus.
 * @param {Element | null} [previousContainer] The tile or row that contained it.
 */
export function restoreFocus(previous, previousContainer = previous?.closest("article, tr")) {
  if (!previousContainer) return;
  const focused = document.activeElement;
  if (focused !== document.body && focused?.checkVisibility()) return;
  // The container may have been replaced by another with the same id.
  const container = document.getElementById(previousContainer.id);
  if (!container) return;

  /** @type {NodeListOf<HTMLElement>} */
  const controls = container.querySelectorAll("button, select");
  for (const control of controls) {
    if (!control.checkVisibility() || control.tagName !== previous?.tagName) continue;
    if (control.tagName === "SELECT" || control.textContent === previous.textContent) {
      control.focus();
      return;
    }
  }
  // A different button is never focused, because a second press of Enter would activate it.
  container.focus();
}

/**
 * Returns a button that runs `action`. It ignores a double click, which would give a second pellet.
 * @param {string} label
 * @param {() => unknown} action
 */
export function createButton(label, action, className = "") {
  const button = createElement("button", { type: "button", className }, label);
  button.onclick = async (event) => {
    // `ariaDisabled` is used because `disabled` would make the button lose the focus.
    if (event.detail > 1 || button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await runAction(action).catch(showErrorToast);
    button.ariaDisabled = null;
  };
  return button;
}
