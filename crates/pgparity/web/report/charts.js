// Pictures of where a table's differences lie.

/** @param {string} title @param {...Child} content */
function figure(title, ...content) {
  return h("figure", {}, h("figcaption", {}, title), ...content);
}

/**
 * @param {string} title
 * @param {Histogram | null} histogram
 * @param {string} absent Why there may be none.
 */
function histogramFigure(title, histogram, absent) {
  if (!histogram) return figure(title, h("p", { class: "note" }, absent));
  const [most, busiest] = histogram.bins.reduce((a, b) => (b[0] > a[0] ? b : a));
  const bars = histogram.bins.map(([rows, first]) => {
    const bar = h("i", rows > 0 ? { title: `${plural(rows, "row")} near ${first}` } : {});
    bar.style.height = rows > 0 ? `${Math.max(6, (100 * rows) / most)}%` : "0";
    return bar;
  });
  const peak = `most near ${briefly(busiest)} (${plural(most, "row")})`;
  return figure(
    title,
    h("div", { class: "histogram", role: "img", "aria-label": `From ${histogram.from} to ${histogram.to}, ${peak}` }, ...bars),
    h("div", { class: "ends" }, h("span", {}, briefly(histogram.from)), h("span", {}, briefly(histogram.to))),
    h("p", { class: "note" }, peak, histogram.unplaced > 0 && `; ${plural(histogram.unplaced, "row")} without one`),
  );
}

/**
 * A time without its fraction and zone, which is always UTC; any other text as it is.
 * @param {string} text
 */
function briefly(text) {
  return text.replace(/^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(\.\d+)?\+00$/, "$1");
}

/**
 * The ways in which a table's rows differ, the commonest first.
 * @param {Section} section
 * @returns {{label: string, rows: number, has: (row: Row) => boolean}[]}
 */
function waysOf(section) {
  const changed = section.columns.map((label, at) => ({
    label,
    rows: section.changed[at],
    has: (/** @type {Row} */ row) => row.cells.some(([column]) => column === at),
  }));
  const missing = data.nodes.map((node, at) => ({
    label: `missing on ${node}`,
    rows: section.missing[at],
    has: (/** @type {Row} */ row) => row.copies[at] < Math.max(...row.copies),
  }));
  return [...changed, ...missing].filter((way) => way.rows > 0).sort((a, b) => b.rows - a.rows);
}

/**
 * The count for each column, as buttons that narrow the rows to those that differ in it.
 * @param {Section} section
 * @param {(has: (row: Row) => boolean) => void} narrow
 */
function columnFigure(section, narrow) {
  const ways = waysOf(section);
  const buttons = ways.map((way) => {
    const bar = h("i", {});
    bar.style.width = `${Math.max(2, (100 * way.rows) / ways[0].rows)}%`;
    const toggle = button("", () => {
      const on = toggle.ariaPressed !== "true";
      for (const other of buttons) other.ariaPressed = String(on && other === toggle);
      narrow(on ? way.has : () => true);
    });
    toggle.ariaPressed = "false";
    toggle.append(h("span", {}, way.label), h("span", { class: "track" }, bar), h("b", {}, count(way.rows)));
    return toggle;
  });
  return figure("Rows by column", h("div", { class: "bars" }, ...buttons));
}
