// A job's log. Lines are only ever added, so that scrolling and a selection hold still.
import { byId, element } from "./dom.js";
import { number } from "./parts.js";

let lastLine = 0;
let following = true;

export const lastLogLine = () => lastLine;

export function clearLog() {
  byId("log-lines").replaceChildren();
  byId("log").hidden = true;
  lastLine = 0;
  following = true;
}

function gap(from, to) {
  return element("p", { class: "note warn" },
    `Lines ${number(from)} to ${number(to)} are gone: the gateway keeps only the end of a long log.`);
}

function logLine({ Number: position, Time, Level, Text }) {
  return element("div", { class: Level === "error" ? "bad" : "" },
    element("span", { class: "note", title: Time }, position), element("bdi", {}, Text));
}

// A box that is not shown has no size, so this is also for when its panel has opened.
export function followLog() {
  if (following) byId("log-lines").scrollTop = byId("log-lines").scrollHeight;
}

export function addToLog(lines) {
  const box = byId("log-lines");

  if (box.clientHeight > 0) following = box.scrollHeight - box.scrollTop - box.clientHeight < 4;
  byId("log").hidden = false;
  for (const line of lines) {
    if (line.Number <= lastLine) continue;
    if (line.Number > lastLine + 1) box.append(gap(lastLine + 1, line.Number - 1));
    box.append(logLine(line));
    lastLine = line.Number;
  }
  followLog();
}
