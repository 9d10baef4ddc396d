// One answer on the page: its reasoning, its text, how it ended, and its figures.

class Reply {
  #writer = new TokenWriter();
  #thoughts = element("div", "thoughts");
  #summary = element("summary", "", "Reasoning…");
  #reasoning = element("details", "", this.#summary, this.#thoughts);
  #answer = element("div", "answer");
  // The stream begins when a worker has taken the request.
  #queued = element("div", "queued", "Queued. Waiting for a worker…");
  #finishReason = null;
  #usage = null;
  #sentAt = performance.now();
  #firstAt = null;
  #lastAt = null;
  #laterTokens = 0;

  constructor(model) {
    this.#reasoning.hidden = true;
    this.#answer.dir = this.#thoughts.dir = "auto";
    this.#queued.role = "status";
    this.node = element("article", "reply", element("div", "author", model), this.#queued, this.#reasoning, this.#answer);
    this.node.dataset.state = "streaming";
  }

  // The turn as the next request repeats it: no message, if nothing was said.
  get messages() {
    const [content, reasoning] = [this.#answer.textContent, this.#thoughts.textContent || undefined];
    return content || reasoning ? [{ role: "assistant", content, reasoning_content: reasoning }] : [];
  }

  take(chunk, time) {
    this.#queued.remove();
    this.#usage = chunk.usage ?? this.#usage;
    const [choice] = chunk.choices;
    if (!choice) return;
    this.#finishReason = choice.finish_reason;
    if (choice.token_ids?.length) {
      this.#firstAt ??= time;
      this.#lastAt = time;
      if (time > this.#firstAt) this.#laterTokens += choice.token_ids.length;
    }
    const { content, reasoning_content: thought } = choice.delta;
    if (thought) this.#reasoning.hidden = false;
    this.#writer.write(thought ? this.#thoughts : this.#answer, thought || content, choice.logprobs?.content ?? []);
  }

  finish() {
    const isCut = this.#finishReason === "length";
    this.#end("done", isCut ? [element("div", "ending", "Reached the token limit.")] : []);
  }

  stop() {
    this.#end("stopped", [element("div", "ending", "Stopped.")]);
  }

  fail(message) {
    const error = element("p", "error", message);
    error.role = "alert";
    this.#end("failed", [error, element("div", "ending", "This turn is left out of the conversation.")]);
  }

  #end(state, remarks) {
    this.node.dataset.state = state;
    this.#summary.textContent = "Reasoning";
    this.#queued.remove();
    this.node.append(...remarks);
    const figures = this.#figures().map(([name, value]) => element("span", "", `${name} `, element("b", "", value)));
    if (figures.length) this.node.append(element("div", "figures", ...figures));
  }

  #figures() {
    const usage = this.#usage;
    // Only an answer's last chunk has the details.
    const counts = [
      ["prompt", usage?.prompt_tokens],
      ["cached", usage?.prompt_tokens_details?.cached_tokens],
      ["completion", usage?.completion_tokens],
      ["reasoning", usage?.completion_tokens_details?.reasoning_tokens],
    ];
    const figures = counts.filter(([, tokens]) => tokens !== undefined).map(([name, tokens]) => [name, count(tokens)]);
    if (this.#firstAt) figures.push(["first token", `${count(Math.round(this.#firstAt - this.#sentAt))} ms`]);
    // Tokens that all came at once have no rate.
    if (this.#laterTokens) {
      figures.push(["tokens/s", ((1000 * this.#laterTokens) / (this.#lastAt - this.#firstAt)).toFixed(1)]);
    }
    return figures;
  }
}
