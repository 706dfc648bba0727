// Building elements. Nothing here or elsewhere parses a string as markup.

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {...Child} children
 */
function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? visible(child) : child);
  }
  return element;
}

/**
 * Spells out the characters that would be unseen, or would reorder the text around them.
 * @param {string} text
 */
function visible(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\u00a0\u2028\u2029]/gu, (c) => {
    return `\\u{${(c.codePointAt(0) ?? 0).toString(16)}}`;
  });
}

/** @param {number} n */
function count(n) {
  return n.toLocaleString("en-US");
}

/** @param {number} n @param {string} noun */
function plural(n, noun) {
  return `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {string} label @param {() => void} press */
function button(label, press) {
  const element = h("button", { type: "button" }, label);
  element.addEventListener("click", press);
  return element;
}

/** @param {Status} status */
function badge(status) {
  return h("span", { class: `badge ${status}` }, status);
}

/** @param {string} name @param {Child[]} titles */
function grid(name, titles) {
  const cells = titles.map((title) => h("th", { scope: "col" }, title));
  return h("table", { class: name }, h("thead", {}, h("tr", {}, ...cells)));
}

/**
 * Appends the first items to a parent, and returns a button that appends more.
 * @template T
 * @param {HTMLElement} parent
 * @param {T[]} items
 * @param {number} first
 * @param {(item: T) => HTMLElement} render
 * @returns {HTMLButtonElement}
 */
function paged(parent, items, first, render) {
  let shown = 0;
  /** @param {number} amount */
  const show = (amount) => {
    const added = items.slice(shown, shown + amount).map(render);
    parent.append(...added);
    shown += added.length;
    more.textContent = `Show more (${count(items.length - shown)} left)`;
    more.hidden = shown === items.length;
    return added[0];
  };
  // The focus moves to what was added, so that the keyboard goes on from there.
  const more = button("", () => {
    const next = show(Math.max(first, Math.min(shown * 4, 1000)));
    next?.setAttribute("tabindex", "-1");
    next?.focus();
  });
  more.className = "more";
  show(first);
  return more;
}
