// Marking the characters in which one text differs from another.

/** Past this many pairs of pieces, all that lies between the equal ends is marked. */
const MOST_PAIRS = 250_000;

/**
 * For each piece of `own`, whether it is outside a longest subsequence shared with `other`.
 * @param {string[]} own
 * @param {string[]} other
 */
function unshared(own, other) {
  const changed = own.map(() => true);
  if (own.length * other.length > MOST_PAIRS) return changed;
  const width = other.length + 1;
  const lengths = new Uint32Array((own.length + 1) * width);
  for (let i = own.length - 1; i >= 0; i--) {
    for (let j = other.length - 1; j >= 0; j--) {
      const at = i * width + j;
      lengths[at] = own[i] === other[j] ? lengths[at + width + 1] + 1 : Math.max(lengths[at + width], lengths[at + 1]);
    }
  }
  for (let i = 0, j = 0; i < own.length && j < other.length; ) {
    if (own[i] === other[j]) {
      changed[i++] = false;
      j++;
    } else if (lengths[(i + 1) * width + j] >= lengths[i * width + j + 1]) i++;
    else j++;
  }
  return changed;
}

/**
 * How many pieces two lists share at their start, and then at their end.
 * @param {string[]} a
 * @param {string[]} b
 */
function sharedEnds(a, b) {
  const most = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < most && a[start] === b[start]) start++;
  while (start + end < most && a[a.length - 1 - end] === b[b.length - 1 - end]) end++;
  return [start, end];
}

/**
 * A text with its changes marked: by character within one changed word, and otherwise by word.
 * @param {string} text
 * @param {string} other
 * @returns {Child[]}
 */
function marked(text, other) {
  let [own, theirs] = [text, other].map((t) => Array.from(t.match(/[\p{L}\p{N}_]+|[^]/gu) ?? []));
  let [start, end] = sharedEnds(own, theirs);
  const byWord = Math.max(own.length, theirs.length) - start - end > 1;
  if (!byWord) {
    [own, theirs] = [Array.from(text), Array.from(other)];
    [start, end] = sharedEnds(own, theirs);
  }
  const middle = own.slice(start, own.length - end);
  const changed = unshared(middle, byWord ? theirs.slice(start, theirs.length - end) : []);
  /** @type {Child[]} */
  const parts = [own.slice(0, start).join("")];
  for (let from = 0, to = 0; from < middle.length; from = to) {
    while (to < middle.length && changed[to] === changed[from]) to++;
    const run = middle.slice(from, to).join("");
    parts.push(changed[from] ? h("mark", {}, run) : run);
  }
  return [...parts, own.slice(own.length - end).join("")];
}

/**
 * One of several nodes' values, marked against the first that is not the same.
 * @param {string | null} value
 * @param {(string | null)[]} values
 * @param {string} none What to call a null.
 */
function valueAmong(value, values, none) {
  if (value === null) return h("span", { class: "none" }, none);
  if (value === "") return h("span", { class: "none" }, "empty");
  const other = values.find((v) => v !== null && v !== value);
  return h("span", { class: "value" }, ...(typeof other === "string" ? marked(value, other) : [value]));
}
