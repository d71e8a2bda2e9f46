// Peers choose much of the text here, so it reaches the page only as text nodes: see element().
"use strict";

const PAGE_SIZE = 12;
const DETAIL_ROWS = 200;
const LEAST_PAUSE_MS = 1000;
const MOST_PAUSE_MS = 10000;
const PAUSE_FACTOR = 4; // A gateway that is slow to answer is asked less often.
const TIMEOUT_MS = 30000;

const STATES = ["ACTIVE", "PENDING", "TERMINATED", "ESTABLISHING", "FAILING"];
const TONES = {
  ACTIVE: "good", passing: "good", succeeded: "good", alive: "good",
  ESTABLISHING: "warn", warning: "warn", running: "warn", stale: "warn",
  FAILING: "bad", critical: "bad", lost: "bad",
};

const view = { search: "", state: "", offsets: {} };
const known = { members: [], jobs: [], clockSkew: 0 };
const byId = (id) => document.getElementById(id);

// Building blocks.

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

// Changes only what differs, so that a refresh keeps the reader's selection and focus.
function show(parent, ...children) {
  children.forEach((child, i) => {
    const old = parent.children[i];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.tagName === child.tagName && old.matches("section, table, tbody, tr")) show(old, ...child.children);
    else old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

const number = (value) => value.toLocaleString("en");
const capital = (word) => word[0].toUpperCase() + word.slice(1).toLowerCase();
const note = (text, tone = "") => text && element("span", { className: `note ${tone}` }, text);
const badge = (word, text = word.toLowerCase()) => element("span", { className: `badge ${TONES[word] ?? ""}` }, text);
const link = (text, target) => element("a", { href: `#${new URLSearchParams(target)}` }, text);
const endpoint = (host, port) => (host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`);

function age(date) {
  const seconds = Math.max(0, (Date.now() + known.clockSkew - Date.parse(date)) / 1000);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([least]) => seconds >= least) ?? [1, "s"];
  return date ? `${Math.floor(seconds / size)}\u00a0${unit}` : "";
}

const ago = (date) => date && element("time", { title: date }, `${age(date)}\u00a0ago`);

// `columns` maps each heading to a function from a row to its cell.
function table(columns, rows, empty) {
  const line = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  if (rows.length === 0) return element("p", { className: "note" }, empty);
  return element("table", {},
    element("thead", {}, line("th", Object.keys(columns))),
    element("tbody", {}, rows.map((row) => line("td", Object.values(columns).map((cell) => cell(row))))));
}

const heading = (title, ...rest) => element("div", { className: "heading" }, element("h2", {}, title), ...rest);

// The overview.

function healthBadges(service) {
  const badges = ["Passing", "Warning", "Critical"].filter((status) => service[status] > 0)
    .map((status) => badge(status.toLowerCase(), `${number(service[status])} ${status.toLowerCase()}`));
  return badges.length > 0 ? [...badges, service.Stale && badge("stale")] : note("No instances", "warn");
}

function consumers(service) {
  const more = service.ConsumerCount - service.Consumers.length;
  return service.Consumers.join(", ") + (more > 0 ? ` and ${number(more)} more` : "");
}

function linkAge({ State, StreamStatus: stream }) {
  if (State === "ACTIVE") return stream.ConnectedSince && `up\u00a0${age(stream.ConnectedSince)}`;
  return stream.StaleSince && note(`down\u00a0${age(stream.StaleSince)}`, "bad");
}

function lastError({ State, StreamStatus: stream }) {
  const rejected = Object.keys(stream.Rejected ?? {}).length;
  if (rejected > 0) return note(`The peer rejected ${number(rejected)} of our resources`, "bad");
  return note(stream.LastError || stream.LastRefused?.Reason, State === "ACTIVE" ? "" : "bad");
}

const serviceLink = (service) => link(service.Name, { service: service.Name, peer: service.Peer });

const SECTIONS = {
  peerings: {
    title: "Peerings",
    empty: "None yet. Start with: peerstream peering generate-token --name PEER",
    columns: {
      Peer: (peering) => link(peering.Name, { peering: peering.Name }),
      State: (peering) => badge(peering.State),
      Link: linkAge,
      Heartbeat: ({ StreamStatus }) => ago(StreamStatus.LastHeartbeat),
      Role: ({ Role, StreamStatus }) => [Role, StreamStatus.MutualTLS && note(",\u00a0mTLS")],
      Imports: ({ StreamStatus }) => StreamStatus.ImportedCount,
      Exports: ({ StreamStatus }) => StreamStatus.ExportedCount,
      "Last error": lastError,
    },
  },
  imports: {
    title: "Imports",
    empty: "No peer exports anything to this cluster.",
    columns: {
      Service: serviceLink,
      From: (service) => [service.Peer, service.ConsumerCount > 0 && note(` → ${consumers(service)}`)],
      Instances: healthBadges,
    },
  },
  exports: {
    title: "Local services and exports",
    empty: "None yet. Start with: peerstream services register --name NAME",
    columns: {
      Service: serviceLink,
      "Exported to": (service) => consumers(service) || note("nobody"),
      Instances: healthBadges,
    },
  },
  members: {
    title: "Cluster",
    empty: "No member is known.",
    columns: {
      Member: (member) => member.Node,
      Address: (member) => member.Address,
      State: (member) => [badge(member.Alive ? "alive" : "lost"), member.Leader && badge("leader")],
    },
  },
  jobs: {
    title: "Jobs",
    empty: "No task has queued a job.",
    columns: {
      Job: (job) => link(job.ID, { job: job.ID }),
      State: (job) => [badge(job.State), note(job.Error, "bad")],
      Worker: (job) => job.Worker,
      Queued: (job) => ago(job.QueuedAt),
    },
  },
};

function showSection(id, rows, total) {
  const { title, columns, empty } = SECTIONS[id], offset = view.offsets[id] ?? 0;
  const turn = (text, ariaLabel, to) => element("button", {
    ariaLabel, value: to, disabled: to < 0 || to >= total,
    onclick: () => { view.offsets[id] = to; redraw(); },
  }, text);
  const pager = total <= PAGE_SIZE ? [] : [
    note(`${number(offset + 1)}–${number(offset + rows.length)} of ${number(total)}`),
    turn("‹", "Previous page", offset - PAGE_SIZE), turn("›", "Next page", offset + PAGE_SIZE)];
  const filtered = view.search || (id === "peerings" && view.state);

  if (rows.length === 0 && offset > 0) {
    view.offsets[id] = 0;
    redraw();
  } else {
    show(byId(id), heading(title, ...pager), table(columns, rows, filtered ? "Nothing matches." : empty));
  }
}

function showMatching(id, rows, words) {
  const offset = view.offsets[id] ?? 0;
  const matching = rows.filter((row) => words(row).join("\n").toLowerCase().includes(view.search));
  showSection(id, matching.slice(offset, offset + PAGE_SIZE), matching.length);
}

function showStates(counts) {
  const all = Object.values(counts).reduce((sum, count) => sum + count);

  show(byId("states"), ...["", ...STATES].map((state) => {
    const count = state ? counts[state] : all;
    return element("button", {
      value: state, className: (count > 0 && TONES[state]) || "", ariaPressed: state === view.state,
      onclick: () => narrow({ state }),
    }, element("b", {}, number(count)), capital(state || "peerings"));
  }));
}

function showKnown() {
  showMatching("members", known.members, (member) => [member.Node, member.Address]);
  showMatching("jobs", known.jobs, (job) => [job.ID, job.State, job.Worker, job.Error]);
}

// The gateway searches and pages these. An answer to an earlier question is dropped.
async function showPage(id) {
  const query = () => `${new URLSearchParams({
    search: view.search, state: view.state, offset: view.offsets[id] ?? 0, limit: PAGE_SIZE,
  })}`;
  const asked = query(), page = await get(`/ui/${id}?${asked}`);

  if (asked !== query()) return;
  if (page.States) showStates(page.States);
  showSection(id, page.Rows, page.Total);
}

// Details, which the part of the URL after # names.

function card(title, columns, rows) {
  const cut = rows.length > DETAIL_ROWS && note(`The first ${DETAIL_ROWS} of ${number(rows.length)}`);
  return element("section", {}, heading(title, cut), table(columns, rows.slice(0, DETAIL_ROWS), "None."));
}

function facts(title, object) {
  const text = (value) => (Array.isArray(value) ? value.join(", ")
    : value && typeof value === "object" ? Object.entries(value).map((pair) => pair.join(": ")).join("\n")
      : String(value ?? ""));
  const rows = Object.entries(object ?? {}).filter(([, value]) => text(value));
  return card(title, { Field: ([key]) => note(key), Value: ([, value]) => text(value) }, rows);
}

async function peeringDetail(name) {
  const { StreamStatus, Settings, PeerCAPems, ...rest } = await get(`/v1/peering/${encodeURIComponent(name)}`);
  return [facts("Peering", rest), facts("Stream", StreamStatus), facts("Settings", Settings)];
}

async function serviceDetail(name, target) {
  const query = new URLSearchParams({ peer: target.get("peer") ?? "" });
  const entries = await get(`/v1/health/service/${encodeURIComponent(name)}?${query}`);
  const failing = (entry) => entry.Checks.some((check) => check.Status !== "passing");
  return [card(target.get("peer") ? `Instances at ${target.get("peer")}` : "Instances", {
    ID: ({ Service }) => Service.ID,
    Node: ({ Node }) => Node.Node,
    Address: ({ Node, Service }) => endpoint(Service.Address || Node.Address, Service.Port),
    Tags: ({ Service }) => Service.Tags?.join(", "),
    Checks: ({ Checks }) => Checks.map((check) =>
      element("div", {}, badge(check.Status), check.Name, " ", note(check.Output || check.Notes))),
  }, entries.sort((a, b) => failing(b) - failing(a)))];
}

async function jobDetail(id) {
  const { Log, Resources, ...rest } = await get(`/v1/job/${encodeURIComponent(id)}`);
  return [
    facts("Job", rest),
    card("Resources", { ID: (each) => each.ID, Status: (each) => [each.Status, " ", note(each.Error, "bad")] }, Resources),
    card("Log", { Time: (line) => ago(line.Time), Level: (line) => note(line.Level), Text: (line) => line.Text }, Log),
  ];
}

async function showDetail() {
  const hash = location.hash, target = new URLSearchParams(hash.slice(1)), dialog = byId("detail");
  const [kind, build] = Object.entries({ peering: peeringDetail, service: serviceDetail, job: jobDetail })
    .find(([key]) => target.has(key)) ?? [];

  if (!kind) return dialog.close();
  const cards = await build(target.get(kind), target).catch((error) => [note(error.message, "bad")]);
  if (hash !== location.hash) return;
  byId("detail-title").textContent = target.get(kind);
  show(byId("detail-body"), ...cards);
  if (!dialog.open) dialog.showModal();
}

// Talking to the gateway.

async function get(path) {
  const token = sessionStorage.getItem("token");
  const reply = await fetch(path, {
    headers: token ? { "X-Consul-Token": token } : {}, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (!reply.ok) throw Object.assign(new Error(await reply.text()), { status: reply.status });
  // Ages are by the gateway's clock. The header has whole seconds, so only a real difference counts.
  const skew = Date.parse(reply.headers.get("Date")) - Date.now();
  known.clockSkew = Math.abs(skew) > TIMEOUT_MS ? skew : 0;
  return reply.json();
}

function showConnection(error) {
  const denied = error?.status === 401 || error?.status === 403;
  const [text, tone] = denied ? ["Signed out", ""] : error ? ["Out of date", "bad"] : ["Live", "good"];

  Object.assign(byId("live"), { textContent: text, className: `badge ${tone}` });
  byId("trouble").hidden = !error || (denied && !sessionStorage.getItem("token"));
  byId("trouble").textContent = error?.status ? error.message : "The gateway does not answer. Trying again.";
  byId("login").hidden = !denied;
  if (denied || !error) document.querySelector("main").hidden = denied;
}

function redraw() {
  showKnown();
  return Promise.all([...["peerings", "imports", "exports"].map(showPage), showDetail()])
    .then(() => showConnection(), showConnection);
}

function narrow(change) {
  Object.assign(view, change, { offsets: {} });
  redraw();
}

async function refresh() {
  const [{ Config }, members, jobs] = await Promise.all(["/v1/agent/self", "/v1/cluster/members", "/v1/jobs"].map(get));

  document.title = `${Config.Datacenter} · peerstream`;
  byId("site").textContent = `${Config.Datacenter} · ${Config.NodeName} · ${Config.PeerstreamVersion}`;
  known.members = members;
  known.jobs = jobs.sort((a, b) => Date.parse(b.QueuedAt) - Date.parse(a.QueuedAt));
  await redraw();
}

async function keepFresh() {
  const start = performance.now();

  if (!document.hidden && byId("login").hidden) await refresh().catch(showConnection);
  setTimeout(keepFresh, Math.min(Math.max(PAUSE_FACTOR * (performance.now() - start), LEAST_PAUSE_MS), MOST_PAUSE_MS));
}

byId("search").oninput = (event) => narrow({ search: event.target.value.trim().toLowerCase() });
byId("detail").onclose = () => history.replaceState(null, "", location.pathname);
byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.replace(/[^ -~]/g, "").trim());
  event.target.reset();
  refresh().catch(showConnection);
};
window.onhashchange = showDetail;
keepFresh();
