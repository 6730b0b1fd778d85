/**
 * Downloads `text` as a file named `fileName`.
 *
 * @param {string} fileName
 * @param {string} mediaType
 * @param {string} text
 */
function downloadText(fileName, mediaType, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: mediaType }));
  link.download = fileName;
  link.click();
}

/**
 * Downloads `svg` as it is displayed, or the CSV in its metadata if `button` is the data button.
 *
 * @param {SVGSVGElement} svg
 * @param {Element} button
 * @param {string} fileStem
 */
function saveFigure(svg, button, fileStem) {
  if (button.classList.contains("data")) {
    const csv = svg.querySelector("metadata")?.textContent ?? "";
    downloadText(`${fileStem}.csv`, "text/csv", csv);
  } else {
    downloadText(`${fileStem}.svg`, "image/svg+xml", new XMLSerializer().serializeToString(svg));
  }
}

/** Makes each figure's buttons save files named after the page and the figure. */
function connectSaveButtons() {
  const pageFileName = decodeURIComponent(location.pathname.split("/").pop() ?? "");
  const pageName = pageFileName.replace(/\.html$/, "");
  const countsByName = new Map();
  for (const figure of document.querySelectorAll("figure")) {
    const svg = figure.querySelector("svg");
    const buttons = figure.querySelectorAll("button.save");
    if (!svg || buttons.length === 0) continue;

    // Figures that share a name are numbered from the second one.
    const figureName = buttons[0].getAttribute("data-name");
    const count = (countsByName.get(figureName) ?? 0) + 1;
    countsByName.set(figureName, count);
    const fileStem = `${pageName} ${figureName}${count > 1 ? ` ${count}` : ""}`;
    for (const button of buttons) {
      button.addEventListener("click", () => saveFigure(svg, button, fileStem));
    }
  }
}

/** Adds links to the page's sections below its title, unless the page has few sections. */
function addTableOfContents() {
  const minSectionCount = 5;
  const headings = [...document.querySelectorAll("h2")];
  if (headings.length < minSectionCount) return;

  const contents = document.createElement("nav");
  contents.className = "links";
  for (const [index, heading] of headings.entries()) {
    heading.id ||= `section-${index + 1}`;
    const link = document.createElement("a");
    link.href = `#${heading.id}`;
    link.textContent = heading.textContent;
    contents.append(link, " ");
  }
  document.querySelector("h1")?.after(contents);
}

connectSaveButtons();
addTableOfContents();
