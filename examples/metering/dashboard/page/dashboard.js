import { subscribe } from "./feed.js";

/** @typedef {import("./feed.js").Row} Row */

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Values are only ever set as text, so none can be read as markup.
 * @param {string} tag
 * @param {string} className
 * @param {...(string | Node)} children
 */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** @param {string | null} digits */
const count = (digits) => BigInt(digits ?? 0).toLocaleString("en-US");

/** @param {string | null} digits */
function dollars(digits) {
  const cents = BigInt(digits ?? 0);
  const size = cents < 0n ? -cents : cents;
  return `${cents < 0n ? "-" : ""}$${(size / 100n).toLocaleString("en-US")}.${String(size % 100n).padStart(2, "0")}`;
}

/**
 * @param {Row} row
 * @param {Row[]} rows
 */
function bar(row, rows) {
  const made = element("span", "bar");
  made.style.setProperty("--share", String(Number(row.units) / Math.max(1, ...rows.map((other) => Number(other.units)))));
  return made;
}

/**
 * @param {Row[]} rows
 * @param {string} column
 */
const sorted = (rows, column) => rows.sort((a, b) => (a[column] ?? "").localeCompare(b[column] ?? "", "en", { numeric: true }));

/** @type {Record<string, (rows: Row[]) => void>} */
const views = {
  bills(rows) {
    const latest = sorted(rows, "month").at(-1);
    part("tenant").textContent = latest ? `Tenant ${latest.tenant}` : "";
    part("month").textContent = latest?.month?.slice(0, 7) ?? "";
    part("usage").textContent = dollars(latest?.cents ?? null);
  },
  daily_usage(rows) {
    const days = sorted(rows, "day").slice(-14);
    part("chart").replaceChildren(
      ...days.map((row) => element("li", "", element("span", "units", count(row.units)), bar(row, days), element("span", "day", row.day?.slice(5) ?? ""))),
    );
  },
  top_users(rows) {
    part("leaders").replaceChildren(
      ...sorted(rows, "place").map((row) => element("li", "", element("span", "name", row.name ?? ""), bar(row, rows), element("span", "units", count(row.units)))),
    );
  },
};

const disconnected = new Set(Object.keys(views));
/** @type {Set<string>} */
const held = new Set();

for (const [name, show] of Object.entries(views)) {
  subscribe({
    access: async () => (await fetch(`access/public.${name}`)).json(),
    onRows(rows, heldKeys) {
      show(rows);
      held[heldKeys.length > 0 ? "add" : "delete"](name);
    },
    onConnection(connected) {
      disconnected[connected ? "delete" : "add"](name);
      const state = disconnected.size > 0 ? "disconnected" : held.size > 0 ? "held" : "live";
      document.body.className = state;
      part("state").textContent = { disconnected: "Disconnected; trying again", held: "On hold: a reading is not valid", live: "Live" }[state];
    },
  });
}
