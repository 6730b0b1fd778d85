// A modal form, which stays open to show why the daemon refused its values, and its fields.

import { abortPendingCommands, RefusalError } from "./daemon.js";
import { createElement, restoreFocus, runAction } from "./dom.js";
import { formatError } from "./format.js";

/** @typedef {Record<string, string>} FormValues */

/**
 * @typedef {object} FormOptions
 * @property {string} title
 * @property {string} submitLabel
 * @property {import("./dom.js").Child[]} body
 * @property {(values: FormValues, objections: unknown[]) => Promise<unknown>} onSubmit After a
 *   refusal, it receives the objections that were shown, and the reason as `values.overriding`.
 * @property {(values: FormValues) => void} [onChange]
 * @property {() => void} [onClose]
 * @property {string} [confirmLabel] The submit button's label after an objection, if overriding it
 *   requires no reason.
 * @property {boolean} [staysOpen] Whether the form stays open after a successful submission.
 * @property {boolean} [isIrreversible]
 */

const WEIGHT_PATTERN = " *[0-9]+([.,][0-9]{1,2})? *[gG]? *";

/**
 * Opens a modal form.
 * @param {FormOptions} options
 */
export function openForm(options) {
  new FormDialog(options).show();
}

/** One open form, with the objections of its latest refusal. */
class FormDialog {
  #options;
  #submitButton;
  #form;
  #dialog;
  #errorMessage = createElement("p", { className: "refusal", role: "alert" });
  #overrideSection = createElement("div");
  /** @type {unknown[]} */
  #objections = [];

  /** @param {FormOptions} options */
  constructor(options) {
    this.#options = options;
    const className = options.isIrreversible ? "grave" : "primary";
    this.#submitButton = createElement("button", { className }, options.submitLabel);
    const cancelButton = createElement("button", {}, options.staysOpen ? "Close" : "Cancel");
    cancelButton.type = "button";
    cancelButton.onclick = () => this.#dialog.close();
    this.#form = createElement(
      "form",
      {},
      createElement("h2", {}, options.title),
      ...options.body,
      this.#errorMessage,
      this.#overrideSection,
      createElement("footer", {}, cancelButton, this.#submitButton),
    );
    this.#form.oninput = (event) => this.#handleInput(event);
    this.#form.onsubmit = (event) => this.#handleSubmit(event);
    this.#dialog = createElement("dialog", {}, this.#form);
  }

  /** Shows the dialog. Closing it aborts any pending submission, and restores the focus. */
  show() {
    const opener = document.activeElement;
    const openerContainer = opener?.closest("article, tr");
    this.#dialog.onclose = () => {
      if (this.#submitButton.ariaDisabled) abortPendingCommands();
      this.#dialog.remove();
      restoreFocus(opener, openerContainer);
      this.#options.onClose?.();
    };
    document.body.append(this.#dialog);
    this.#options.onChange?.(this.#readValues());
    this.#dialog.showModal();
  }

  #readValues() {
    /** @type {FormValues} */
    const values = {};
    for (const [name, value] of new FormData(this.#form)) values[name] = String(value).trim();
    return values;
  }

  /** @param {Event} event */
  #handleInput(event) {
    if (this.#overrideSection.contains(/** @type {Node} */ (event.target))) return;
    // An override answers only the objections to the values that were submitted.
    this.#clearOverride();
    this.#errorMessage.textContent = "";
    this.#options.onChange?.(this.#readValues());
  }

  /** @param {Event} event */
  async #handleSubmit(event) {
    event.preventDefault();
    if (this.#submitButton.ariaDisabled) return;
    this.#submitButton.ariaDisabled = "true";
    try {
      await runAction(() => this.#options.onSubmit(this.#readValues(), this.#objections));
      this.#errorMessage.textContent = "";
      if (!this.#options.staysOpen) this.#dialog.close();
    } catch (error) {
      this.#showError(error);
    }
    this.#submitButton.ariaDisabled = null;
  }

  /**
   * Shows `error`, and offers an override if it is a refusal with objections.
   * @param {unknown} error
   */
  #showError(error) {
    this.#errorMessage.textContent = formatError(error);
    if (!(error instanceof RefusalError)) return;
    if (error.objections.length === 0) {
      this.#clearOverride();
      return;
    }
    const { confirmLabel, submitLabel } = this.#options;
    this.#objections = error.objections;
    this.#submitButton.textContent = confirmLabel ?? `Override and ${submitLabel.toLowerCase()}`;
    if (!confirmLabel) {
      const reasonField = createInputField("Reason to override, for the record", "overriding");
      this.#overrideSection.replaceChildren(reasonField);
    }
    this.#overrideSection.querySelector("input")?.focus();
  }

  #clearOverride() {
    this.#overrideSection.replaceChildren();
    this.#submitButton.textContent = this.#options.submitLabel;
    this.#objections = [];
  }
}

/**
 * Returns a labelled input, which is required unless `properties` says otherwise.
 * @param {string} label
 * @param {string} name
 * @param {Partial<HTMLInputElement>} properties
 */
export function createInputField(label, name, properties = {}) {
  const input = createElement("input", {
    name,
    required: true,
    autocomplete: "off",
    ...properties,
  });
  return createElement("label", {}, createElement("span", {}, label), input);
}

/**
 * Returns a labelled drop-down list.
 * @param {string} label
 * @param {string} name
 * @param {string[][]} options Each option's value, followed by its text if that differs.
 * @param {string | null} [selectedValue]
 */
export function createSelectField(label, name, options, selectedValue) {
  const optionElements = options.map(([value, text = value]) =>
    createElement("option", { value, selected: value === selectedValue }, text),
  );
  const select = createElement("select", { name }, ...optionElements);
  return createElement("label", {}, createElement("span", {}, label), select);
}

/**
 * Returns a labelled input named `weight`, whose value `parseGrams` accepts.
 * @param {string} label
 * @param {{required: boolean}} options
 */
export function createWeightField(label, { required }) {
  return createInputField(label, "weight", {
    required,
    pattern: WEIGHT_PATTERN,
    inputMode: "decimal",
    title: "Grams, as 312.5",
  });
}

/**
 * Parses `text`, which may have a decimal comma. Returns null if it is empty.
 * @param {string | undefined} text
 */
export function parseGrams(text) {
  return text ? Number.parseFloat(text.replace(",", ".")) : null;
}
