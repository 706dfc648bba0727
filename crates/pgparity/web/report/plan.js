// The reader's choices, and the repair plan made of them. The narrowest choice wins: a row's own,
// then its table's, then the one for everything. A row without any is left alone.

/** @type {Map<"all" | Listed | Row, Action>} */
const choices = new Map();

const repairable = data.objects.filter((o) => o.kind === "table" && o.rows?.diff_file && o.rows.differing > 0);

/** Called after each choice. */
let onChoice = () => {};

/**
 * A menu of actions, on which nothing is chosen at first.
 * @param {"all" | Listed | Row} subject
 * @param {string} label
 * @param {number[]} [copies] For one row, how many copies each node holds.
 */
function actionMenu(subject, label, copies) {
  /** @type {[string, Action][]} */
  const options = data.nodes.map((node, at) => [
    copies?.[at] === 0 ? `Keep ${node} (delete the row)` : `Keep ${node}`,
    { type: "keep", node },
  ]);
  if (copies?.every((n) => n > 0)) options.push(["Delete on every node", { type: "delete" }]);
  options.push(["Leave as it is", { type: "skip" }]);
  const titles = ["Choose…", ...options.map(([title]) => title)];
  const menu = h("select", { "aria-label": label }, ...titles.map((title) => h("option", {}, title)));
  const chosen = JSON.stringify(choices.get(subject));
  menu.selectedIndex = 1 + options.findIndex(([, action]) => JSON.stringify(action) === chosen);
  menu.addEventListener("change", () => {
    if (menu.selectedIndex === 0) choices.delete(subject);
    else choices.set(subject, options[menu.selectedIndex - 1][1]);
    onChoice();
  });
  return menu;
}

/** @param {Listed} table */
function sectionOf(table) {
  return table.rows && Object.hasOwn(data.sections, table.name) ? data.sections[table.name] : undefined;
}

/** The plan, and how many rows it acts on. */
function makePlan() {
  let acted = 0;
  const tables = repairable.map((table) => {
    const section = sectionOf(table);
    /** @type {Action} */
    const rest = choices.get(table) ?? choices.get("all") ?? { type: "skip" };
    const overrides = (section?.rows ?? []).flatMap((row) => {
      const action = choices.get(row);
      const pk = Object.fromEntries((section?.key ?? []).map((column, at) => [column, row.key[at]]));
      return action ? [{ pk, action }] : [];
    });
    acted += overrides.filter(({ action }) => action.type !== "skip").length;
    if (rest.type !== "skip") acted += (table.rows?.differing ?? 0) - overrides.length;
    return /** @type {const} */ ([table.name, { default_action: rest, row_overrides: overrides }]);
  });
  const wanted = tables.filter(([, t]) => t.default_action.type !== "skip" || t.row_overrides.length > 0);
  return { acted, plan: { version: 1, tables: Object.fromEntries(wanted) } };
}

/** @param {string} word */
function shellWord(word) {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function showPlanBar() {
  if (!data.repair || repairable.length === 0) return;
  const file = "repair-plan.json";
  const words = ["pgparity", ...data.repair, "--repair-plan", file, "--dry-run"];
  const command = h("p", { hidden: "" }, "With your cluster or nodes, try it first: ", h("code", {}, words.map(shellWord).join(" ")));
  const status = h("span", { role: "status" });
  const download = button("Download repair plan", () => {
    const text = `${JSON.stringify(makePlan().plan, null, 2)}\n`;
    const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
    h("a", { href, download: file }).click();
    command.hidden = false;
  });
  download.id = "download";
  onChoice = () => {
    const { acted } = makePlan();
    download.disabled = acted === 0;
    status.textContent = acted === 0 ? "Nothing is chosen yet." : `The plan repairs ${plural(acted, "row")}.`;
  };
  onChoice();
  const everything = h("label", {}, "For every row without a choice ", actionMenu("all", "Action for every row without a choice"));
  byId("plan").append(everything, status, download, command);
  byId("plan").hidden = false;
}
