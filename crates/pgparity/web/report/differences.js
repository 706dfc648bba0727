// The differences of one object: its definitions side by side, its setval, and its rows.

/** @param {Difference} difference */
function definitionsTable(difference) {
  const texts = Object.values(difference.definitions);
  const table = grid("definitions", Object.keys(difference.definitions));
  table.prepend(h("caption", {}, `${difference.part} ${difference.name}`));
  table.append(h("tbody", {}, h("tr", {}, ...texts.map((text) => h("td", {}, valueAmong(text, texts, "none"))))));
  return table;
}

/** What names a row: its key or, without one, its values. @param {Section} section @param {Row} row */
function keyOf(section, row) {
  return section.key.length > 0 ? row.key.map((part) => part ?? "NULL").join(", ") : (row.preview ?? "");
}

/** @param {Row} row @param {number} node */
function presence(row, node) {
  const copies = row.copies[node];
  if (copies === 0) return h("td", {}, h("span", { class: "absent" }, "missing"));
  const word = copies === 1 ? "present" : `${count(copies)} copies`;
  const isFirst = row.key.length > 0 && row.copies.findIndex((n) => n > 0) === node;
  return h("td", {}, word, isFirst && h("span", { class: "note value preview" }, row.preview));
}

/**
 * A line for which nodes hold the row, if they differ in that, and one for each changed column.
 * @param {Listed} object
 * @param {Section} section
 * @param {Row} row
 */
function rowGroup(object, section, row) {
  const lines = row.cells.map(([column, values]) => {
    const cells = values.map((value, node) => {
      const time = row.times[node];
      return h("td", time ? { title: `committed ${time}` } : {}, row.copies[node] > 0 && valueAmong(value, values, "NULL"));
    });
    return h("tr", {}, h("td", {}, section.columns[column]), ...cells);
  });
  if (row.preview !== null) {
    lines.unshift(h("tr", {}, h("td", { class: "note" }, "whole row"), ...data.nodes.map((_, node) => presence(row, node))));
  }
  const key = keyOf(section, row);
  const rowspan = String(lines.length);
  lines[0]?.prepend(h("th", { scope: "rowgroup", rowspan, class: "value" }, key));
  if (hasRowActions(object, section)) lines[0]?.append(h("td", { rowspan }, actionMenu(row, `Action for row ${key}`, row.copies)));
  return h("tbody", {}, ...lines);
}

/** A plan names a row by its key. @param {Listed} object @param {Section} section */
function hasRowActions(object, section) {
  return section.key.length > 0 && repairable.includes(object);
}

/**
 * @param {Listed} object
 * @param {Section} section
 * @param {Row[]} rows Those that the search leaves.
 */
function rowsPanel(object, section, rows) {
  const list = h("div", { class: "scrolls" });
  /** @param {(row: Row) => boolean} has */
  const narrow = (has) => {
    const action = hasRowActions(object, section) ? ["Action"] : [];
    const table = grid("rows", [section.key.join(", ") || "Row", "Column", ...data.nodes, ...action]);
    const widths = [[section.key.join(", "), ...section.rows.map((row) => keyOf(section, row))], ["whole row", ...section.columns]];
    widths.forEach((texts, at) => {
      table.rows[0].cells[at].style.width = `${4 + Math.min(36, Math.max(...texts.map((text) => text.length)))}ch`;
    });
    const left = rows.filter(has);
    const more = paged(table, left, 20, (row) => rowGroup(object, section, row));
    list.replaceChildren(left.length > 0 ? table : h("p", { class: "note" }, "No row on this page matches."), more);
  };
  narrow(() => true);
  const charts = h(
    "div",
    { class: "charts" },
    columnFigure(section, narrow),
    histogramFigure(`Rows by ${section.key[0] ?? "key"}`, section.by_key, "The table has no key to place its rows by."),
    histogramFigure("Rows by last commit (UTC)", section.by_time, "No commit time is known: that needs track_commit_timestamp."),
  );
  return [section.total > 1 && charts, omission(object), list];
}

/** What the page leaves to the diff file. @param {Listed} object */
function omission(object) {
  const section = sectionOf(object);
  const file = h("code", {}, object.rows?.diff_file);
  if (!section) return h("p", { class: "note" }, "This page has no room for these rows. They are in ", file, ".");
  if (section.rows.length === section.total) return h("p", { class: "note" }, "Whole rows and long values are in ", file, ".");
  const held = `This page holds the first ${count(section.rows.length)} of ${plural(section.total, "row")}; `;
  return h("p", { class: "note" }, held, "the pictures and the action for all rows cover every one. The rest are in ", file, ".");
}

/** @param {Listed} object */
function hasDifferences(object) {
  return Boolean(object.differences || object.behind || object.rows?.differing);
}

/** @param {Listed} object @param {Row[]} rows */
function differencesCard(object, rows) {
  const section = sectionOf(object);
  const differing = object.rows?.differing ?? 0;
  const all = differing === 1 ? "its one row" : `all ${count(differing)} rows`;
  const definitions = h("div", {});
  return h(
    "article",
    { id: anchorOf(object), tabindex: "-1" },
    h(
      "header",
      {},
      h("h3", {}, h("span", { class: "note" }, `${object.kind} `), object.name),
      h("span", { class: "note" }, object.notes?.join("; ")),
      repairable.includes(object) && h("label", {}, `For ${all} `, actionMenu(object, `Action for ${all} of ${object.name}`)),
    ),
    definitions,
    paged(definitions, object.differences ?? [], 10, definitionsTable),
    ...(object.behind ?? []).map(({ node, setval }) => h("p", {}, `Run on ${node}: `, h("code", {}, setval))),
    ...(section ? rowsPanel(object, section, rows) : [Boolean(object.rows?.differing) && omission(object)]),
  );
}

const positions = new Map(data.objects.map((object, at) => [object, at]));

/** @param {Listed} object */
function anchorOf(object) {
  return `object-${positions.get(object)}`;
}
