// What the reader has chosen to see. It all lives after the # of the URL, so a link shares it.

const PANEL_KEYS = ["peering", "service", "peer", "to", "job"];

const choices = () => new URLSearchParams(location.hash.slice(1));

export const chosen = (key) => choices().get(key) ?? "";
export const offsetOf = (list) => Math.max(0, parseInt(chosen(`${list}-from`), 10) || 0);

function hashWith(changes, forget) {
  const kept = [...choices()].filter(([key]) => !(key in changes) && !forget(key));
  return `#${new URLSearchParams([...kept, ...Object.entries(changes).filter(([, value]) => value)])}`;
}

function choose(changes, forget = () => false) {
  history.replaceState(null, "", hashWith(changes, forget));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

const belongsToPanel = (key) => PANEL_KEYS.includes(key) || key.startsWith("panel-");

export const panelHash = (target) => hashWith(target, belongsToPanel);
export const panelKey = () => JSON.stringify(PANEL_KEYS.map(chosen));
export const closePanel = () => choose({}, belongsToPanel);
export const narrow = (changes) => choose(changes, (key) => key.endsWith("-from"));
export const turnTo = (list, offset) => choose({ [`${list}-from`]: offset });
