// Draws fleet.json, again and again.

const REFRESH_MS = 1000;
const ANSWER_MS = 8000;
// A worker that has left stays this long, so that its going is seen.
const GONE_MS = 60000;
// Once the bus is back, workers have this long to be heard again.
const REJOIN_MS = 3000;

const lastSeen = new Map();
let busWasDownAt = -Infinity;

const cell = (className, ...children) => element("td", className, ...children);
const stateCell = (state) => cell("", element("span", `state ${state}`, state));

function loadCell({ running, capacity }) {
  if (!capacity) return cell("", running ? count(running) : "–");
  const figure = `${count(running)} / ${count(capacity)}`;
  return cell("", element("div", running < capacity ? "load" : "load full", meter(running / capacity), figure));
}

function modelRow(model, isUnsure) {
  const state = model.workers ? "serving" : model.draining ? "draining" : isUnsure ? "unknown" : "down";
  const workers = model.draining ? `${model.workers} + ${model.draining} draining` : count(model.workers);
  const figures = [cell("number", state === "unknown" ? "–" : workers), cell("number", count(model.queued))];
  return element("tr", "", cell("name", model.name), stateCell(state), loadCell(model), ...figures);
}

function workerRow(worker) {
  const place = [worker.engine, worker.host].filter(Boolean).join(" on ");
  const hits = worker.prompt_tokens ? `${Math.round((100 * worker.hit_tokens) / worker.prompt_tokens)}%` : "–";
  return element(
    "tr",
    "",
    cell("name", element("code", "", worker.worker), element("small", "", place)),
    stateCell(worker.state),
    loadCell(worker),
    cell("name", worker.names.join(", ")),
    cell("number", worker.cache_tokens === null ? "–" : count(worker.cache_tokens)),
    cell("number", hits),
  );
}

function withTheMissing(workers, isUnsure) {
  const now = performance.now();
  for (const worker of workers) lastSeen.set(worker.worker, { worker, time: now });
  const missing = [];
  for (const [id, seen] of lastSeen) {
    if (seen.time === now) continue;
    if (isUnsure) seen.time = now;
    if (now - seen.time > GONE_MS) lastSeen.delete(id);
    else missing.push({ ...seen.worker, state: isUnsure ? "unknown" : "gone", running: 0, capacity: 0, cache_tokens: null });
  }
  return [...workers, ...missing];
}

// Rows that read the same are left alone, so that their text can be selected.
function drawRows(body, rows) {
  const titles = body.parentNode.tHead.rows[0].cells;
  rows.forEach((row, place) => {
    for (const each of row.cells) each.dataset.title = titles[each.cellIndex].textContent;
    const old = body.children[place];
    if (!old) body.append(row);
    else if (!old.isEqualNode(row)) old.replaceWith(row);
  });
  while (body.children.length > rows.length) body.lastChild.remove();
  body.closest("section").hidden = !rows.length;
}

function showPulse(pulse, problem = "") {
  byId("pulse").textContent = pulse;
  byId("problem").hidden = !problem;
  // A screen reader repeats an alert that is written again.
  if (byId("problem").textContent !== problem) byId("problem").textContent = problem;
  document.body.classList.toggle("stale", Boolean(problem));
}

function draw({ bus_connected: hasBus, models, workers }) {
  if (!hasBus) busWasDownAt = performance.now();
  // Without the bus, a worker's silence says nothing about it.
  const isUnsure = performance.now() - busWasDownAt < REJOIN_MS;
  drawRows(byId("models"), models.map((model) => modelRow(model, isUnsure)));
  drawRows(byId("workers"), withTheMissing(workers, isUnsure).map(workerRow));
  byId("empty").hidden = isUnsure || workers.length > 0 || models.length > 0;
  if (hasBus) showPulse("Live");
  else showPulse("Bus down", "The bus is down: this frontend cannot reach NATS, so it cannot hear its workers. It keeps trying.");
}

async function refresh() {
  try {
    const response = await fetch("fleet.json", { cache: "no-store", signal: AbortSignal.timeout(ANSWER_MS) });
    draw(await response.json());
  } catch {
    showPulse("Out of date", "The frontend does not answer. These are its last figures.");
  }
  setTimeout(refresh, REFRESH_MS);
}

refresh();
