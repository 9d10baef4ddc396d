// The controls around the conversation.

const WELCOME = {
  title: "Ask anything",
  text: "Each token is shaded by how likely it was. Point at one, tap it or use Tab and the arrow keys to see what else the model considered.",
};

const scroller = byId("scroller");
const card = new Card(byId("card"), scroller);
const conversation = new Conversation(byId("turns"));
const models = new ModelList(byId("model"), showState, tellOfSwitch);

function showState() {
  const notice = models.obstacle ?? (conversation.hasTurns ? null : WELCOME);
  const [focused, wasAskingForKey] = [document.activeElement, !byId("key-form").hidden];
  byId("notice").hidden = !notice;
  byId("notice-title").textContent = notice?.title ?? "";
  byId("notice-text").textContent = notice?.text ?? "";
  byId("key-form").hidden = !notice?.asksForKey;
  byId("key-warning").hidden = !conversation.hasTurns;
  byId("forget-key").hidden = !apiKey.value;
  byId("send").disabled = Boolean(models.obstacle) || conversation.isRunning;
  byId("stop").hidden = !conversation.isRunning;
  if (notice?.asksForKey && !wasAskingForKey) byId("key").focus();
  // A control that goes away would take the focus with it.
  else if (focused.disabled || focused.closest("[hidden]")) byId("message").focus();
}

function showSettings(isShown) {
  byId("settings").hidden = !isShown;
  byId("show-settings").ariaExpanded = isShown;
}

function tellOfSwitch(name, lost) {
  if (lost) conversation.note(`${lost} is not available any more. Switched to ${name}.`);
  else if (byId("turns").hasChildNodes()) conversation.note(`Switched to ${name}.`);
}

function requestFor(messages) {
  const number = (id) => (byId(id).value === "" ? undefined : byId(id).valueAsNumber);
  const system = byId("system").value.trim() ? [{ role: "system", content: byId("system").value }] : [];
  return {
    model: byId("model").value,
    messages: [...system, ...messages],
    temperature: number("temperature"),
    max_completion_tokens: number("max-tokens"),
    logprobs: true,
    top_logprobs: number("alternatives"),
    // With this, logprobs cover the reasoning too.
    return_token_ids: true,
    stream: true,
    // A stopped answer never gets its last chunk, so each must carry the count.
    stream_options: { include_usage: true, continuous_usage_stats: true },
  };
}

async function send() {
  const content = byId("message").value;
  if (byId("send").disabled || !content.trim()) return;
  if (!byId("settings").checkValidity()) {
    showSettings(true);
    byId("settings").reportValidity();
    return;
  }
  byId("message").value = "";
  const turn = conversation.ask(content, requestFor);
  showState();
  scroller.scrollTop = scroller.scrollHeight;
  const failure = await turn;
  if (failure) byId("message").value ||= content;
  if ([401, 403, 404].includes(failure?.status)) models.refresh();
  showState();
}

function startNewChat() {
  conversation.clear();
  card.hide();
  byId("message").focus();
  showState();
}

// What was said under one key is never sent under another.
function useKey(key) {
  const isAnother = key !== apiKey.value;
  apiKey.save(key);
  byId("key").value = "";
  showSettings(false);
  models.reset();
  if (isAnother) startNewChat();
}

function onSubmit(id, handle) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}

onSubmit("composer", send);
onSubmit("key-form", () => useKey(byId("key").value.trim()));
byId("message").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
});
// Pressing a button leaves the focus, and a phone's keyboard, where they are.
byId("composer").addEventListener("mousedown", (event) => event.target === byId("message") || event.preventDefault());
// A refusal can put the message back between the two halves of a double click.
byId("send").addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
byId("stop").addEventListener("click", () => {
  conversation.stop();
  byId("message").focus();
});
byId("forget-key").addEventListener("click", () => useKey(""));
byId("show-settings").addEventListener("click", () => showSettings(byId("settings").hidden));
byId("new-chat").addEventListener("click", startNewChat);

drawLegend(byId("legend"));
followTheEnd(scroller, () => byId("turns").querySelector(conversation.isRunning ? ".token:focus" : ":focus"));
apiKey.load();
models.refresh();
