// The models that can chat, and what to tell the user while there are none.

const ASK_AGAIN_MS = 2000;
const NOT_LISTED_YET = { title: "", text: "" };
const ABOUT_KEYS =
  "Ask whoever runs this server: they make one with “tokenbus keys add NAME”. It stays in this tab, and is sent only to this server.";

class ModelList {
  #select;
  #onChange;
  #onSwitch;
  #timer;
  #latest = 0;
  // Outlasts an empty list, so that a model which comes back is chosen again.
  #chosen = "";
  // Null while a model can be used.
  obstacle = NOT_LISTED_YET;

  // `onSwitch` gets the new model and, unless the user chose it, the one that was lost.
  constructor(select, onChange, onSwitch) {
    this.#select = select;
    this.#onChange = onChange;
    this.#onSwitch = onSwitch;
    // Requests count against a key's limits, so a working list is not polled.
    select.addEventListener("focus", () => this.refresh());
    select.addEventListener("change", () => onSwitch((this.#chosen = select.value)));
  }

  // For another key, which may have other models.
  reset() {
    this.#chosen = "";
    this.#offer([]);
    this.obstacle = NOT_LISTED_YET;
    this.#onChange();
    this.refresh();
  }

  async refresh() {
    clearTimeout(this.#timer);
    const serial = ++this.#latest;
    const [listed, failure] = await callApi("v1/models")
      .then(async (response) => [(await response.json()).data.filter((model) => model.has_worker), null])
      .catch((error) => [null, error]);
    if (serial !== this.#latest) return;
    const isRefused = failure?.status === 401;
    if (listed || isRefused) this.#offer((listed ?? []).filter((model) => model.can_chat).map((model) => model.id));
    this.obstacle = this.#select.length ? null : obstacleOf(listed, failure);
    if (this.obstacle && !isRefused) this.#timer = setTimeout(() => this.refresh(), ASK_AGAIN_MS);
    this.#onChange();
  }

  #offer(names) {
    const [select, earlier] = [this.#select, this.#chosen];
    if (JSON.stringify(names) === JSON.stringify([...select.options].map((option) => option.value))) return;
    select.replaceChildren(...names.map((name) => new Option(name, name, false, name === earlier)));
    select.hidden = !names.length;
    this.#chosen = select.value || earlier;
    if (earlier && earlier !== this.#chosen) this.#onSwitch(this.#chosen, earlier);
  }
}

function obstacleOf(listed, failure) {
  if (failure?.status === 401) {
    const title = apiKey.value ? "That key was refused" : "This server needs an API key";
    return { title, text: ABOUT_KEYS, asksForKey: true };
  }
  if (failure) return { title: "Cannot list the models", text: failure.message };
  if (listed.length) {
    const names = listed.map((model) => model.id).join(", ");
    return { title: "No model can chat", text: `These generate no text, or have no chat template: ${names}.` };
  }
  if (!apiKey.value) return { title: "No model is up", text: "One will appear here when its worker is ready." };
  // The server does not tell a key of the models that it may not use.
  const text = "The key is valid, but no model that it may use is up. Wait for one, ask whoever runs this server which models the key allows, or use another key.";
  return { title: "No model for this key", text, asksForKey: true };
}
