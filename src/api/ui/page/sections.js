// The overview's lists: what each shows, and where its rows come from.
//
// `paged` names a route that searches and pages by itself. Otherwise `load` gives all the rows, and `words` what a
// search looks at. One that is `optional` is left out while it has no rows at all.
import { element } from "./dom.js";
import { get, isDenial, isOld, token } from "./gateway.js";
import { age, ago, badge, bytes, link, list, note, number, staleMark } from "./parts.js";

const AUDIT_ENTRIES = 500;

function health(service) {
  const old = (status) => isOld() || (service.Stale && status !== "Critical");
  const badges = ["Critical", "Warning", "Passing"].filter((status) => service[status] > 0)
    .map((status) => badge(status.toLowerCase(), `${number(service[status])} ${status.toLowerCase()}`, old(status)));
  return badges.length > 0 ? [badges, staleMark(service.StaleSince)] : note("No instances", "warn");
}

function consumers({ Consumers, Tunnelled, ConsumerCount }) {
  const more = ConsumerCount - Consumers.length;
  return [list(Consumers.map((peer) => [peer, Tunnelled.includes(peer) && note("\u00a0(tunnel)")])),
    more > 0 && ` and ${number(more)} more`];
}

function linkAge({ State, StreamStatus: stream }) {
  if (isOld()) return null;
  if (State === "ACTIVE") return stream.ConnectedSince && `up\u00a0${age(stream.ConnectedSince)}`;
  return stream.StaleSince && note(`down\u00a0${age(stream.StaleSince)}`, "bad");
}

function lastError({ State, StreamStatus: stream }) {
  const rejected = Object.keys(stream.Rejected ?? {}).length;
  if (rejected > 0) return note(`The peer rejected ${number(rejected)} of our resources`, "bad");
  return note(stream.LastError || stream.LastRefused?.Reason, State === "ACTIVE" ? "" : "bad");
}

const serviceLink = (service) => link(service.Name, { service: service.Name, peer: service.Peer });

async function loadKubernetes() {
  const site = await get("/v1/kubernetes");
  return site.Enabled ? [site, ...site.Problems] : [];
}

function kubernetesState(site) {
  if (!site.State) return note(site.Message, "bad");
  return [badge(site.State), site.FailingSince ? note(`for ${age(site.FailingSince)}: ${site.Error}`, "bad")
    : `${number(site.Services)} Services, ${number(site.Imports)} imports`];
}

let refusedAudit; // The token that may not read it. Asking again would fill the gateway's log.

async function loadAudit() {
  const asker = token();

  if (refusedAudit === asker) return [];
  try {
    return (await get("/v1/audit", { limit: AUDIT_ENTRIES })).reverse();
  } catch (error) {
    if (!isDenial(error)) throw error;
    refusedAudit = asker;
    return [];
  }
}

export const SECTIONS = {
  peerings: {
    title: "Peerings",
    paged: "/ui/peerings",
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
    paged: "/ui/imports",
    empty: "No peer exports anything to this cluster.",
    columns: {
      Service: serviceLink,
      From: (service) => [service.Peer, service.ConsumerCount > 0 && note([" → ", consumers(service)])],
      Instances: health,
    },
  },
  exports: {
    title: "Local services and exports",
    paged: "/ui/exports",
    empty: "None yet. Start with: peerstream services register --name NAME",
    columns: {
      Service: serviceLink,
      "Exported to": (service) => (service.ConsumerCount > 0 ? consumers(service) : note("nobody")),
      Instances: health,
    },
  },
  tunnels: {
    title: "Tunnels through this member",
    optional: true,
    load: () => get("/v1/tunnels"),
    words: (tunnel) => [tunnel.Peer, tunnel.Service, tunnel.LastFailure],
    columns: {
      Peer: (tunnel) => tunnel.Peer,
      Service: (tunnel) => tunnel.Service,
      Direction: (tunnel) => tunnel.Direction,
      Open: (tunnel) => number(tunnel.Open),
      Sent: (tunnel) => bytes(tunnel.BytesSent),
      Received: (tunnel) => bytes(tunnel.BytesReceived),
      Failures: (tunnel) => number(tunnel.Failures),
      "Last failure": (tunnel) => tunnel.LastFailure && [ago(tunnel.LastFailureAt), " ", note(tunnel.LastFailure, "bad")],
    },
  },
  listeners: {
    title: "Listeners of this member",
    optional: true,
    load: () => get("/v1/listeners"),
    words: (listener) => [listener.Listen, listener.Service, ...listener.Peers, listener.Problem],
    columns: {
      Address: (listener) => listener.Listen,
      Service: (listener) => link(listener.Service, { service: listener.Service, peer: listener.Peers[0] }),
      Peers: (listener) => list(listener.Peers),
      State: (listener) => (listener.Problem ? note(listener.Problem, "bad") : badge("ready")),
    },
  },
  kubernetes: {
    title: "Kubernetes",
    optional: true,
    load: loadKubernetes,
    words: (row) => [row.Server, row.Error, row.Object, row.Message],
    columns: { Object: (row) => row.Server ?? row.Object, State: kubernetesState },
  },
  members: {
    title: "Cluster",
    load: () => get("/v1/cluster/members"),
    words: (member) => [member.Node, member.Address],
    empty: "No member is known.",
    columns: {
      Member: (member) => member.Node,
      Address: (member) => member.Address,
      State: (member) => [badge(member.Alive ? "alive" : "lost"), member.Leader && badge("leader")],
    },
  },
  jobs: {
    title: "Jobs",
    load: async () => (await get("/v1/jobs")).sort((a, b) => Date.parse(b.QueuedAt) - Date.parse(a.QueuedAt)),
    words: (job) => [job.ID, job.State, job.Worker, job.Error],
    empty: "No task has queued a job.",
    columns: {
      Job: (job) => link(job.ID, { job: job.ID }),
      State: (job) => [badge(job.State), note(job.Error, "bad")],
      Worker: (job) => job.Worker,
      Queued: (job) => ago(job.QueuedAt),
    },
  },
  audit: {
    title: "Latest changes",
    optional: true,
    load: loadAudit,
    words: (entry) => Object.values(entry),
    columns: {
      When: (entry) => ago(entry.Time),
      Who: (entry) => [element("bdi", {}, entry.Token), " ", note(entry.Address)],
      What: (entry) => [note(entry.Kind), " ", element("bdi", {}, entry.Name)],
      Before: (entry) => entry.Before,
      After: (entry) => entry.After,
    },
  },
};
