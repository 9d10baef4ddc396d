// The public API. Its addresses are relative, so the page works under any path prefix.

// The key lasts as long as the tab. Where a browser forbids storage, it lasts until a reload.
const apiKey = {
  value: "",
  load() {
    try { this.value = sessionStorage.getItem("tokenbus-key") ?? ""; } catch {}
  },
  save(value) {
    this.value = value;
    try { sessionStorage.setItem("tokenbus-key", value); } catch {}
  },
};

async function callApi(path, body, signal) {
  const headers = apiKey.value ? { authorization: `Bearer ${apiKey.value}` } : {};
  const post = body && {
    method: "POST",
    body: JSON.stringify(body),
    headers: { ...headers, "content-type": "application/json" },
  };
  const response = await fetch(path, { headers, signal, cache: "no-store", ...post }).catch(() => {
    throw new ApiFailure("The server cannot be reached.");
  });
  if (!response.ok) throw await failureOf(response);
  return response;
}

// Yields each chunk with the time at which it was read. Only the server's own last line is success.
async function* streamChat(body, signal) {
  const cut = new ApiFailure("The connection ended before the answer did.");
  const response = await callApi("v1/chat/completions", body, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw cut;
    const time = performance.now();
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ApiFailure(`The answer broke off. ${wordsFor(chunk.error)}`);
      yield [chunk, time];
    }
  }
}
