// Keeps the page fresh, and says so when it is not. Drawing never waits for the gateway.
import { byId, show } from "./dom.js";
import { connection, get, isDenial, isOld, isSilent, setToken, token } from "./gateway.js";
import { forgetOverview, loadOverview, showOverview } from "./overview.js";
import { forgetPanel, loadPanel, showPanel } from "./panel.js";
import { duration } from "./parts.js";
import { chosen, closePanel, narrow, offsetOf, turnTo } from "./view.js";

const DRAW_EVERY_MS = 1000;
const LEAST_PAUSE_MS = 1000;
const MOST_PAUSE_MS = 10000;
const PAUSE_FACTOR = 4; // A gateway that is slow to answer is asked less often.

const isSignedOut = () => isDenial(connection.failure);

function trouble() {
  const { failure, freshAt, leaderless } = connection;
  const howOld = freshAt === null ? "" : ` What you see is ${duration(Date.now() - freshAt)} old.`;

  if (isSignedOut()) return token() === null ? "" : "Wrong token. It may have been changed or revoked.";
  if (failure?.status) return `The gateway cannot answer: ${failure.message.trim()}.${howOld}`;
  if (failure || isSilent()) return `The gateway does not answer.${howOld} Trying again.`;
  return leaderless ? "This member knows of no leader, so these states may be out of date; check that it can reach etcd." : "";
}

function status() {
  if (isSignedOut()) return ["Signed out", ""];
  if (isOld()) return ["Out of date", "bad"];
  return connection.freshAt === null ? ["Loading", ""] : ["Live", "good"];
}

function draw() {
  const [text, tone] = status();

  show(byId("live"), text);
  byId("live").className = `badge ${tone}`;
  for (const banner of document.querySelectorAll(".trouble")) show(banner, trouble());
  byId("login").hidden = !isSignedOut();
  document.querySelector("main").hidden = isSignedOut() || connection.freshAt === null;
  if (document.activeElement !== byId("search")) byId("search").value = chosen("search");
  showOverview();
  showPanel(isSignedOut());
}

async function loadSite() {
  const { Config } = await get("/v1/agent/self");

  document.title = `${Config.Datacenter} · peerstream`;
  show(byId("site"), `${Config.Datacenter} · ${Config.NodeName} · ${Config.PeerstreamVersion}`);
}

async function refresh() {
  const askedAt = Date.now(), askedWith = token();
  const results = await Promise.allSettled([loadSite(), loadOverview(), loadPanel()]);

  if (askedWith !== token()) return;
  connection.failure = results.find(({ reason }) => reason)?.reason ?? null;
  if (connection.failure === null) connection.freshAt = Math.max(connection.freshAt, askedAt);
  if (isSignedOut()) {
    connection.freshAt = null;
    forgetOverview();
    forgetPanel();
  }
  draw();
}

async function keepFresh() {
  const start = performance.now();

  if (!document.hidden && !isSignedOut()) await refresh();
  setTimeout(keepFresh, Math.min(Math.max(PAUSE_FACTOR * (performance.now() - start), LEAST_PAUSE_MS), MOST_PAUSE_MS));
}

function onViewChanged() {
  draw();
  if (!isSignedOut()) refresh();
}

document.onclick = ({ target }) => {
  const { list, step, total, state } = target.closest("button")?.dataset ?? {};
  const offset = offsetOf(list) + Number(step);

  if (state !== undefined) narrow({ state });
  else if (list && offset < Number(total)) turnTo(list, Math.max(offset, 0));
};
byId("search").oninput = ({ target }) => narrow({ search: target.value.trim() });
byId("detail").onclose = ({ target }) => {
  if (!isSignedOut() && !target.open) closePanel();
};
byId("login").onsubmit = (event) => {
  event.preventDefault();
  setToken(byId("token").value);
  event.target.reset();
  refresh();
};
window.onhashchange = onViewChanged;
document.onvisibilitychange = () => document.hidden || onViewChanged();
setInterval(draw, DRAW_EVERY_MS);
keepFresh();
