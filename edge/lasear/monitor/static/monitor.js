// Polls the server and fills the page. Text from a recording is only ever set as textContent.

import { STATES, describe, placeOf } from "./banner.js";
import { drawHole, drawSpectrum, drawWaveform, duration } from "./plots.js";

// A run logs every 0.2 s, also in a pause, and commits within 0.2 s more. With these two, a healthy
// feed grows at least every 0.5 s, and a dead one is shown within 0.9 s.
const POLL_MS = 100;
const STALE_MS = 700;
const GIVE_UP_MS = 5000;

const $ = (id) => document.getElementById(id);

let status = null;
let statusAt = 0;
let problem = null; // why the last request failed
let grewAt = performance.now(); // when the feed last proved itself, on this page's own clock
let proven = false;
let stops = [];
let pulse = null;
let chosen = Number(location.hash.slice(1)) || null; // null follows the newest
let loaded = {}; // what `pulse` and `stops` were fetched for
let loading = false;

function element(tag, text, ...children) {
  const node = document.createElement(tag);
  node.textContent = text;
  node.append(...children);
  return node;
}

function setText(id, text) {
  if ($(id).textContent !== (text ?? "")) $(id).textContent = text ?? "";
}

async function get(path) {
  const response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(GIVE_UP_MS) }).catch(() => {
    throw new Error("The monitor's server does not answer.");
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

async function poll() {
  try {
    const [before, beforeAt] = [status, statusAt];
    status = await get("status");
    statusAt = performance.now();
    problem = null;
    if (before && (before.name !== status.name || before.started_s !== status.started_s)) {
      [stops, pulse, chosen, loaded, proven] = [[], null, null, {}, false]; // another run
      showPulse();
      grewAt = statusAt;
    } else if (before && status.log_length > before.log_length && statusAt - beforeAt < STALE_MS) {
      // Growth across a gap in the answers proves nothing: the run may have died since.
      [grewAt, proven] = [performance.now(), true];
    }
    if (!status.settings || status.end) [grewAt, proven] = [performance.now(), true];
    showSettings();
    load();
  } catch (error) {
    problem = error.message;
  }
  showBanner();
  setTimeout(poll, POLL_MS);
}

// One request at a time, for whatever is wanted by then, so that a slow board never falls behind.
async function load() {
  if (loading || !status) return;
  const id = Math.min(chosen ?? Infinity, status.pulses);
  const wanted = { id, pulses: status.pulses, change: status.last_change };
  if (JSON.stringify(wanted) === JSON.stringify(loaded)) return;
  loading = true;
  try {
    if (wanted.change !== loaded.change) {
      stops = await get("stops");
      listStops();
    }
    pulse = id ? await get(`pulse/${id}`) : null;
    loaded = wanted;
    showPulse();
  } catch (error) {
    pulse = null;
    showPulse();
    setText("decision", error.message);
    $("decision").className = "halt";
  }
  loading = false;
  if (loaded === wanted) load();
}

function choose(id) {
  chosen = id === null ? null : Math.max(1, Math.min(Math.round(id) || 1, status?.pulses || 1));
  history.replaceState(null, "", chosen === null ? location.pathname : `#${chosen}`);
  showPlace();
  load();
}

function showBanner() {
  const silentMs = performance.now() - grewAt;
  // A finished run or a data set cannot go stale, so a slow answer is no news; a failure is.
  const finished = proven && !problem && (!status.settings || status.end);
  const feed = silentMs > STALE_MS && !finished ? "stale" : proven ? "fresh" : "unproven";
  const banner = describe({ status, feed, problem, silentS: silentMs / 1000, lastStop: stops[0] });
  const [word, shape, mark] = STATES[banner.state];
  if (document.body.dataset.state !== banner.state || !$("sign-shape").hasAttribute("d")) {
    document.body.dataset.state = banner.state;
    document.title = `${word} · lasear`;
    $("sign-shape").setAttribute("d", shape);
    $("sign-mark").setAttribute("d", mark);
  }
  setText("state", word);
  setText("reason", banner.reason);
  setText("detail", banner.detail);
  setText("feed", banner.mark);
  $("reason").classList.toggle("long", banner.reason?.length > 48);
  $("simulated").hidden = !(status?.settings?.simulated || pulse?.tags.simulated);
  $("advice").hidden = !status?.settings || status.settings.output != null;
}

function showSettings() {
  const { settings } = status;
  setText("name", status.name);
  setText("count", status.pulses.toLocaleString("en"));
  $("scrub").max = $("number").max = status.pulses;
  document.body.classList.toggle("plain", !settings);
  if (!settings) return;
  const lines = [
    `Model ${settings.model.split("/").at(-1)} on ${settings.backend}`,
    settings.allow.length && `Allows ${settings.allow.join(", ")}; false-stop rate ${settings.false_stop_rate}`,
    `Source ${settings.source}`,
    settings.output && `Output ${settings.output}`,
  ];
  setText("settings", lines.filter(Boolean).join("\n"));
}

const clock = (timeS) => new Date(timeS * 1000).toLocaleTimeString("en-GB");
const percent = (share) => `${(100 * share).toFixed(0)} %`;

function listStops() {
  $("stops").replaceChildren(...stops.map((stop) => {
    const what = stop.state === "alarm" ? "ALARM: pulse without a permit" : stop.reason;
    const where = stop.tags ? `${placeOf(stop.tags)} · ${stop.tags.specimen}` : "before any pulse";
    const button = element("button", "", element("b", what), element("small", `${clock(stop.time_s)} · ${where}`));
    button.dataset.id = stop.id;
    return element("li", "", button);
  }));
}

function showPlace() {
  const place = pulse && placeOf(pulse.tags);
  setText("place", place ? `${chosen === null ? "Newest" : "Reviewing"}: ${place}` : "No pulse");
  $("follow").setAttribute("aria-pressed", chosen === null);
}

function showPulse() {
  const { decision, time_s } = pulse?.hole.find((item) => item.id === pulse.id) ?? {};
  const tags = pulse?.tags;
  const fault = decision ? decision.fault : pulse?.fault;
  const shares = Object.entries(decision?.probabilities ?? {});
  const confidence = shares.find(([name]) => name === decision.tissue)?.[1];
  const answer = decision ? decision.tissue ?? fault ?? "listening" : tags && (tags.label ?? "no label");
  showPlace();
  setText("tissue", answer);
  $("tissue").style.setProperty("--letters", answer?.length ?? 1);
  setText("confidence", confidence === undefined ? "" : percent(confidence));

  const verdict = decision?.permit == null ? fault && `Fault: ${fault}`
    : decision.permit ? "✓ Permit" : `✕ Stop: ${decision.reason}`;
  setText("decision", verdict);
  $("decision").className = decision?.permit ? "" : "halt";

  $("classes").replaceChildren(...shares.flatMap(([name, share]) => {
    const bar = element("i", "");
    bar.style.width = `${100 * share}%`;
    return [element("span", name), bar, element("span", percent(share))];
  }));
  const facts = {
    "Stop score": decision?.stop_score?.toFixed(1),
    Suspects: decision?.suspect,
    Latency: decision?.latency_us != null && duration(decision.latency_us),
    Label: decision && tags.label,
    Time: time_s && clock(time_s),
    Specimen: tags?.specimen,
    Day: !decision && tags?.day,
    Discarded: tags?.discarded && "yes",
    ...(decision ? { Damage: tags.meta?.damage } : tags?.meta),
  };
  const known = Object.entries(facts).filter(([, value]) => value || value === 0);
  $("facts").replaceChildren(...known.map(([name, value]) => element(
    "div", "", element("dt", name), element("dd", typeof value === "object" ? JSON.stringify(value) : value),
  )));

  for (const button of $("stops").querySelectorAll("button")) {
    button.setAttribute("aria-current", Number(button.dataset.id) === pulse?.id);
  }
  for (const input of [$("scrub"), $("number")]) {
    if (input !== document.activeElement || chosen === null) input.value = pulse?.id ?? "";
  }
  $("earlier").disabled = !pulse || pulse.hole[0].id === 1;
  $("later").disabled = !pulse || pulse.hole.at(-1).id >= status.pulses;
  showBanner();
  draw();
}

function draw() {
  drawWaveform($("waveform"), pulse, $("whole").checked);
  drawSpectrum($("spectrum"), pulse);
  drawHole($("hole"), pulse, status?.settings);
}

function pick(event) {
  const target = event.target.closest("[data-id]");
  if (target) choose(Number(target.dataset.id));
}

// On pointerdown, since a live plot may be redrawn between the press and the release.
$("hole").addEventListener("pointerdown", pick);
$("stops").addEventListener("click", pick);
$("whole").addEventListener("change", draw);
$("scrub").addEventListener("input", (event) => choose(event.target.valueAsNumber));
$("number").addEventListener("change", (event) => choose(event.target.valueAsNumber));
$("earlier").addEventListener("click", () => choose(pulse.hole[0].id - 1));
$("later").addEventListener("click", () => choose(pulse.hole.at(-1).id + 1));
$("follow").addEventListener("click", () => choose(null));
addEventListener("resize", draw);
addEventListener("hashchange", () => choose(Number(location.hash.slice(1)) || null));
addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && pulse && !event.target.matches("#scrub, #number")) choose((chosen ?? pulse.id) + step);
  if (event.key === "Escape") choose(null);
});

// On a timer of its own, so that a request that hangs cannot leave a permit on the screen.
setInterval(showBanner, POLL_MS / 2);
poll();
