// Talking to the gateway, and how far its last answers can be trusted.

const SILENCE_MS = 3000; // A request that is open for longer makes the data old.
const TIMEOUT_MS = 30000;
const LEAST_SKEW_MS = 5000; // The Date header has whole seconds, and takes time to arrive.

export const connection = { freshAt: null, failure: null, leaderless: false };

const openSince = new Map();
let clockSkew = 0;

// Ages are by the gateway's clock.
export const now = () => Date.now() + clockSkew;

export const token = () => sessionStorage.getItem("token");
export const setToken = (text) => sessionStorage.setItem("token", text.trim());
export const isDenial = (error) => error?.status === 401 || error?.status === 403;

export const isSilent = () => [...openSince.values()].some((start) => performance.now() - start > SILENCE_MS);
export const isOld = () => connection.failure !== null || connection.leaderless || isSilent();

// A failure has a `status` if the gateway refused, and none if it could not be heard.
export async function get(path, query = {}) {
  // What a header cannot carry is no token, and is refused as any wrong one is.
  const sent = token()?.replace(/[^ -~]|^$/g, "?");
  const request = {}, start = Date.now();

  openSince.set(request, performance.now());
  try {
    const reply = await fetch(`${path}?${new URLSearchParams(query)}`, {
      headers: sent ? { "X-Consul-Token": sent } : {}, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (!reply.ok) throw Object.assign(new Error(await reply.text()), { status: reply.status });

    const skew = Date.parse(reply.headers.get("Date")) - Date.now();
    if (Date.now() - start < SILENCE_MS) clockSkew = Math.abs(skew) > LEAST_SKEW_MS ? skew : 0;
    return await reply.json();
  } finally {
    openSince.delete(request);
  }
}
