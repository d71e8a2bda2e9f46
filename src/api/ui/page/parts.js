// The pieces that lists and panels are made of.
import { element } from "./dom.js";
import { isOld, now } from "./gateway.js";
import { offsetOf, panelHash } from "./view.js";

export const TONES = {
  ACTIVE: "good", passing: "good", succeeded: "good", alive: "good", complete: "good", ready: "good",
  synced: "good", ESTABLISHING: "warn", warning: "warn", running: "warn", stale: "warn", syncing: "warn",
  FAILING: "bad", critical: "bad", lost: "bad", errored: "bad", failing: "bad",
};

export const number = (value) => value.toLocaleString("en");
export const note = (text, tone = "") => text && element("span", { class: `note ${tone}` }, text);
export const link = (text, target) => element("a", { href: panelHash(target) }, text);
export const endpoint = (host, port) => (host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`);

// Each item has a box of its own, so one that turns the writing's direction turns no other.
export const list = (items) => items.map((item, i) => [i > 0 && ", ", element("bdi", {}, item)]);

// A state that may no longer hold has no colour, and is in the past tense.
export function badge(state, text = state.toLowerCase(), old = isOld()) {
  return element("span", { class: `badge ${old ? "" : TONES[state] ?? ""}` }, old ? `was ${text}` : text);
}

export function duration(ms) {
  const seconds = Math.max(0, ms / 1000);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([least]) => seconds >= least) ?? [1, "s"];
  return `${Math.floor(seconds / size)}\u00a0${unit}`;
}

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${(count / 1024 ** power).toFixed(power > 0 ? 1 : 0)}\u00a0${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const age = (date) => duration(now() - Date.parse(date));
export const ago = (date) => date && element("time", { title: date }, `${age(date)}\u00a0ago`);
export const staleMark = (since) => since && badge("stale", `stale for ${age(since)}`, false);

// `columns` maps each heading to a function from a row to its cell.
function table(columns, rows) {
  const cells = (row) => Object.entries(columns).map(([title, cell]) => element("td", { "data-title": title }, cell(row)));
  return element("table", {},
    element("thead", {}, element("tr", {}, Object.keys(columns).map((title) => element("th", {}, title)))),
    element("tbody", {}, rows.map((row) => element("tr", {}, cells(row)))));
}

// A button at either end stays enabled for the browser, or it would lose the focus.
function pager(id, size, { Rows, Total, offset }) {
  const turn = (text, label, step) => element("button", {
    "aria-label": label, "aria-disabled": offsetOf(id) + step < 0 || offsetOf(id) + step >= Total,
    "data-list": id, "data-step": step, "data-total": Total,
  }, text);
  return (Total > size || offset > 0) && [
    note(`${number(offset + 1)}–${number(offset + Rows.length)} of ${number(Total)}`),
    turn("‹", "Previous page", -size), turn("›", "Next page", size)];
}

// What a section holds. A page is { Rows, Total, offset }.
export function pagedList({ id, title, size, columns, empty, marks }, page) {
  return [
    element("div", { class: "heading" }, element("h2", {}, title), element("span", {}, marks), pager(id, size, page)),
    page.Rows.length > 0 ? table(columns, page.Rows) : element("p", { class: "note" }, empty),
  ];
}

export function pageOf(rows, id, size) {
  const offset = offsetOf(id) < rows.length ? offsetOf(id) : 0;
  return { Rows: rows.slice(offset, offset + size), Total: rows.length, offset };
}
