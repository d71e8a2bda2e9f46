// The panel for one peering, service or job.
import { byId, element, show } from "./dom.js";
import { get, isOld } from "./gateway.js";
import { addToLog, clearLog, followLog, lastLogLine } from "./log.js";
import { badge, endpoint, link, list, note, pagedList, pageOf, staleMark } from "./parts.js";
import { chosen, offsetOf, panelKey, turnTo } from "./view.js";

const PAGE_SIZE = 50;
const DEFAULTS = { size: PAGE_SIZE, empty: "None." };

let loaded = { key: "" }; // With `value` or `refusal` once the gateway has answered.

function card(title, columns, rows) {
  const id = `panel-${title.toLowerCase()}`;
  return element("section", { id }, pagedList({ ...DEFAULTS, id, title, columns }, pageOf(rows, id, PAGE_SIZE)));
}

function factValue(key, value) {
  if (key === "State") return badge(value);
  if (Array.isArray(value)) return list(value);
  if (typeof value !== "object") return String(value);
  return Object.entries(value).map(([name, each]) => element("div", {}, element("bdi", {}, name), ": ", String(each)));
}

function facts(title, object) {
  const isBlank = (value) => value === null || value === "" || (typeof value === "object" && !Object.keys(value).length);
  return card(title, { Field: ([key]) => note(key), Value: (pair) => factValue(...pair) },
    Object.entries(object ?? {}).filter(([, value]) => !isBlank(value)));
}

function peeringCards({ StreamStatus, Settings, PeerCAPems, ...peering }) {
  const { ImportedServices, ExportedServices, Rejected, ...stream } = StreamStatus;
  const services = (title, names, where) =>
    card(title, { Service: (service) => link(service, { service, [where]: peering.Name }) }, names ?? []);
  const rejections = Object.entries(Rejected ?? {});

  return [
    rejections.length > 0 && card("Rejected", { Resource: ([id]) => id, Reason: ([, why]) => note(why, "bad") }, rejections),
    facts("Peering", peering), facts("Stream", stream),
    services("Imported", ImportedServices, "peer"), services("Exported", ExportedServices, "to"),
    facts("Settings", Settings),
  ];
}

function serviceCards(page) {
  const old = isOld() || Boolean(page.StaleSince);
  const check = ({ Status, Name, Output }) =>
    element("div", {}, badge(Status, Status, old && Status !== "critical"), element("bdi", {}, Name), " ", note(Output));
  const columns = {
    ID: (instance) => instance.ID,
    Health: ({ Health }) => badge(Health, Health, old && Health !== "critical"),
    Node: (instance) => instance.Node,
    Address: (instance) => endpoint(instance.Address, instance.Port),
    Tags: (instance) => [list(instance.Tags), instance.MoreTags > 0 && note(` and ${instance.MoreTags} more`)],
    Checks: (instance) => [instance.Checks.map(check), instance.MoreChecks > 0 && note(`and ${instance.MoreChecks} more`)],
  };
  const id = "panel-instances", title = page.Peer ? `Instances at ${page.Peer}` : "Instances";

  return element("section", { id }, pagedList({ ...DEFAULTS, id, title, columns, marks: staleMark(page.StaleSince) }, page));
}

function jobCards({ Log, LogLines, Resources, ...job }) {
  const status = (resource) => [badge(resource.Status), note(resource.Error, "bad")];
  return [
    facts("Job", job),
    Resources.length > 0 && card("Resources", { ID: ({ ID }) => ID, Action: ({ Action }) => Action, Status: status }, Resources),
  ];
}

async function loadService(service) {
  const offset = offsetOf("panel-instances");
  const page = await get("/ui/instances", { service, peer: chosen("peer"), to: chosen("to"), offset, limit: PAGE_SIZE });

  if (page.Rows.length === 0 && offset > 0) turnTo("panel-instances", 0);
  return { ...page, offset };
}

const KINDS = {
  peering: { load: (name) => get(`/v1/peering/${encodeURIComponent(name)}`), cards: peeringCards },
  service: { load: loadService, cards: serviceCards },
  job: { load: (id) => get(`/v1/job/${encodeURIComponent(id)}`, { after: lastLogLine() }), cards: jobCards },
};

const chosenKind = () => Object.keys(KINDS).find(chosen);

export function forgetPanel(key = "") {
  loaded = { key };
  clearLog();
}

function followView() {
  if (loaded.key !== panelKey()) forgetPanel(panelKey());
}

// Only "there is no such thing" is the panel's own trouble. Any other failure is the page's.
export async function loadPanel() {
  const kind = chosenKind(), hash = location.hash;

  followView();
  if (!kind) return;
  const answer = await KINDS[kind].load(chosen(kind)).then((value) => ({ value }), (error) => {
    if (error.status !== 400 && error.status !== 404) throw error;
    return { refusal: error.message };
  });
  if (hash !== location.hash) return;
  loaded = { key: panelKey(), ...answer };
  if (kind !== "job" || !answer.value) return;
  addToLog(answer.value.Log);
  if (answer.value.Log.length > 0 && lastLogLine() < answer.value.LogLines) await loadPanel();
}

export function showPanel(signedOut) {
  const kind = chosenKind(), dialog = byId("detail");

  followView();
  if (!kind || signedOut) return dialog.close();
  show(byId("detail-title"), chosen(kind));
  show(byId("detail-body"), loaded.value ? KINDS[kind].cards(loaded.value)
    : note(loaded.refusal ?? "Waiting for the gateway…", loaded.refusal && "bad"));
  if (dialog.open) return;
  dialog.showModal();
  followLog();
}
