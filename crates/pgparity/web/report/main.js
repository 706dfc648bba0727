// The table of objects, and the search and filters over the whole page.

/** @type {Status[]} The most pressing first. */
const STATUSES = ["unknown", "different", "missing", "skipped", "identical"];

const ranked = STATUSES.flatMap((status) => data.objects.filter((object) => object.status === status));
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @type {Set<Status>} */
const hiddenStatuses = new Set();

/**
 * The objects that the search and the filters leave, each with the rows that they leave of it.
 * @returns {[Listed, Row[]][]}
 */
function matching() {
  const wanted = search.value.trim().toLowerCase();
  const holds = (/** @type {(string | null | undefined)[]} */ texts) => texts.some((text) => text?.toLowerCase().includes(wanted));
  return ranked.flatMap((object) => {
    if (hiddenStatuses.has(object.status)) return [];
    const section = sectionOf(object);
    const all = section?.rows ?? [];
    if (holds([object.name, object.kind])) return [[object, all]];
    const rows = all.filter((row) => {
      return holds([...row.key, row.preview, ...row.cells.flatMap(([at, values]) => [section?.columns[at], ...values])]);
    });
    const parts = (object.differences ?? []).flatMap((d) => [d.part, d.name, ...Object.values(d.definitions)]);
    return rows.length > 0 || holds([...(object.notes ?? []), ...parts]) ? [[object, rows]] : [];
  });
}

/** @param {Listed} object @param {(object: Listed) => void} reveal */
function objectLine(object, reveal) {
  const link = hasDifferences(object) && h("a", { href: `#${anchorOf(object)}` }, object.name);
  if (link) link.addEventListener("click", () => reveal(object));
  return h(
    "tr",
    {},
    h("td", {}, badge(object.status)),
    h("td", {}, object.kind),
    h("th", { scope: "row" }, link || object.name),
    h("td", { class: "number" }, object.rows && count(object.rows.checked)),
    h("td", {}, object.notes?.join("; "), object.help && h("div", { class: "note" }, object.help)),
  );
}

function showObjects() {
  const found = matching();
  const differing = found.filter(([object]) => hasDifferences(object));
  const cards = h("div", {});
  const moreCards = paged(cards, differing, 12, ([object, rows]) => differencesCard(object, rows));
  const none = ranked.some(hasDifferences) ? "None that match." : "None to show.";
  byId("differences").replaceChildren(differing.length > 0 ? cards : h("p", { class: "note" }, none), moreCards);

  /** @param {Listed} object */
  const reveal = (object) => {
    while (!document.getElementById(anchorOf(object)) && !moreCards.hidden) moreCards.click();
  };
  const table = grid("objects", ["Status", "Kind", "Name", "Rows", "Finding"]);
  const pressing = found.filter(([object]) => object.status !== "identical").length;
  const first = pressing === 0 ? 25 : Math.min(Math.max(pressing, 6), 25);
  const more = paged(table.createTBody(), found, first, ([object]) => objectLine(object, reveal));
  byId("objects").replaceChildren(found.length > 0 ? table : h("p", { class: "note", role: "status" }, "No object matches."), more);
}

for (const status of STATUSES) {
  const total = ranked.filter((object) => object.status === status).length;
  if (total === 0) continue;
  const box = h("input", { type: "checkbox", checked: "" });
  box.addEventListener("change", () => {
    if (box.checked) hiddenStatuses.delete(status);
    else hiddenStatuses.add(status);
    showObjects();
  });
  byId("statuses").append(h("label", { class: `badge ${status}` }, box, `${count(total)} ${status}`));
}
search.addEventListener("input", showObjects);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
});
showObjects();
showPlanBar();
