// The turns on the page, and the messages that the next request repeats.

class Conversation {
  #node;
  #messages = [];
  // While an answer is awaited, what stops it.
  #running = null;

  constructor(node) {
    this.#node = node;
  }

  get isRunning() {
    return Boolean(this.#running);
  }

  get hasTurns() {
    return Boolean(this.#node.querySelector(".question"));
  }

  // Resolves when the turn is over: to its failure, if it failed. `requestFor` makes a request of messages.
  async ask(content, requestFor) {
    // `clear` replaces the list, and this turn must not join the new one.
    const messages = this.#messages;
    const question = { role: "user", content };
    const request = requestFor([...messages, question]);
    const reply = new Reply(request.model);
    const running = (this.#running = new AbortController());
    this.#node.append(element("div", "question", content), reply.node);
    try {
      for await (const [chunk, time] of streamChat(request, running.signal)) reply.take(chunk, time);
      reply.finish();
    } catch (failure) {
      if (!running.signal.aborted) {
        reply.fail(failure.message);
        return failure;
      }
      reply.stop();
    } finally {
      running.abort();
      this.#running = null;
    }
    messages.push(question, ...reply.messages);
  }

  stop() {
    this.#running?.abort();
  }

  clear() {
    this.stop();
    this.#messages = [];
    this.#node.replaceChildren();
  }

  // Between two turns, only the latest note holds.
  note(text) {
    this.#node.querySelector(".note:last-child")?.remove();
    const note = element("p", "note", text);
    note.role = "status";
    this.#node.append(note);
  }
}
