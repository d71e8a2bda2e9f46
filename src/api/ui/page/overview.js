// Loads and draws the overview: the tiles, and the lists of sections.js.
import { byId, element, show } from "./dom.js";
import { connection, get, isOld } from "./gateway.js";
import { number, pagedList, pageOf, TONES } from "./parts.js";
import { SECTIONS } from "./sections.js";
import { chosen, offsetOf, turnTo } from "./view.js";

const PAGE_SIZE = 12;
const STATES = ["ACTIVE", "PENDING", "TERMINATED", "ESTABLISHING", "FAILING"];

let loaded = {}; // For each section its page, or all its rows.

export function forgetOverview() {
  loaded = {};
}

// An answer to an earlier question is dropped.
async function loadPage(id, path) {
  const query = () => ({ search: chosen("search"), state: chosen("state"), offset: offsetOf(id), limit: PAGE_SIZE });
  const asked = query(), page = await get(path, asked);

  if (JSON.stringify(asked) !== JSON.stringify(query())) return;
  if (page.Rows.length === 0 && asked.offset > 0) turnTo(id, 0);
  else loaded[id] = { ...page, offset: asked.offset };
}

async function loadSection([id, { paged, load }]) {
  if (paged) await loadPage(id, paged);
  else loaded[id] = await load();
  if (id === "members") connection.leaderless = !loaded.members.some((member) => member.Leader);
}

export const loadOverview = () => Promise.all(Object.entries(SECTIONS).map(loadSection));

function tiles(counts) {
  const all = Object.values(counts).reduce((sum, count) => sum + count);

  return ["", ...STATES].map((state) => {
    const count = state ? counts[state] : all, word = state || "peerings";
    return element("button", {
      "data-state": state, "aria-pressed": state === chosen("state"), class: (count > 0 && !isOld() && TONES[state]) || "",
    }, element("b", {}, number(count)), word[0].toUpperCase() + word.slice(1).toLowerCase());
  });
}

function sectionBody(id, section) {
  const search = chosen("search").toLowerCase(), found = loaded[id];
  const matches = (row) => section.words(row).join("\n").toLowerCase().includes(search);
  const empty = search || (id === "peerings" && chosen("state")) ? "Nothing matches." : section.empty;

  if (!found || (section.optional && found.length === 0)) return [];
  return pagedList({ ...section, id, size: PAGE_SIZE, empty },
    section.paged ? found : pageOf(found.filter(matches), id, PAGE_SIZE));
}

export function showOverview() {
  show(byId("states"), loaded.peerings && tiles(loaded.peerings.States));
  for (const [id, section] of Object.entries(SECTIONS)) show(byId(id), sectionBody(id, section));
}
