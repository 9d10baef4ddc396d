// The card of a token's alternatives, opened by pointer, touch or keyboard.

const CARD_MARGIN = 8;
const CARD_SCROLL_OF_KEY = { ArrowUp: -40, ArrowDown: 40 };
const VISIBLE_SPACES = { " ": "␣", "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function percent(probability) {
  return probability < 0.001 ? "<0.1%" : `${(100 * probability).toFixed(1)}%`;
}

// The API spells part of a character as "bytes:\xe9\xb1".
function tokenLabel({ token }) {
  const escaped = (character) => VISIBLE_SPACES[character] ?? `\\u{${character.codePointAt(0).toString(16)}}`;
  return token.replace(/^bytes:(?=\\x)/, "").replace(/[\p{Z}\p{C}]/gu, escaped);
}

function candidateRows(entry) {
  const isChosen = (other) => other.token === entry.token && other.logprob === entry.logprob;
  const candidates = entry.top_logprobs.some(isChosen) ? entry.top_logprobs : [...entry.top_logprobs, entry];
  return candidates.map((candidate) => {
    const probability = Math.exp(candidate.logprob);
    const cells = [tokenLabel(candidate), meter(probability), percent(probability), candidate.logprob.toFixed(3)];
    return element("tr", isChosen(candidate) ? "chosen" : "", ...cells.map((cell) => element("td", "", cell)));
  });
}

class Card {
  #node;
  #area;
  #token = null;

  constructor(node, area) {
    this.#node = node;
    this.#area = area;
    const show = (event) => node.contains(event.target) || this.#show(event.target.closest(".token"));
    // A finger does not hover: it moves to scroll, and leaves as soon as it has tapped.
    const hover = (handle) => (event) => event.pointerType !== "touch" && handle(event);
    const leave = hover((event) => node.contains(event.relatedTarget) || this.hide());
    area.addEventListener("pointermove", hover(show));
    area.addEventListener("pointerleave", leave);
    node.addEventListener("pointerleave", leave);
    addEventListener("click", show);
    area.addEventListener("focusin", show);
    area.addEventListener("focusout", (event) => event.target === this.#token && this.hide());
    // The token must keep the focus, or a press on the card would close it.
    node.addEventListener("mousedown", (event) => event.preventDefault());
    for (const type of ["pointermove", "pointerdown"]) {
      area.addEventListener(type, (event) => (node.dataset.pointer = event.pointerType));
    }
    area.addEventListener("scroll", () => this.#place());
    area.addEventListener("keydown", (event) => this.#step(event));
    area.addEventListener("keydown", (event) => this.#scroll(event));
    addEventListener("keydown", (event) => event.key === "Escape" && this.hide());
    addEventListener("resize", () => this.#place());
  }

  hide() {
    this.#show(null);
  }

  #show(token) {
    if (token === this.#token) return;
    this.#token?.removeAttribute("aria-describedby");
    this.#token = token;
    this.#node.hidden = !token;
    if (!token) return;
    token.setAttribute("aria-describedby", this.#node.id);
    const entries = entriesOfSpan.get(token);
    const titles = ["token", "", "probability", "logprob"].map((title) => element("th", "", title));
    const head = element("thead", "", element("tr", "", ...titles));
    const bodies = entries.map((entry) => element("tbody", "", ...candidateRows(entry)));
    this.#node.replaceChildren(element("table", "", head, ...bodies));
    if (entries.length > 1) {
      this.#node.prepend(element("p", "", `${entries.length} tokens, together ${percent(jointProbability(entries))}`));
    }
    this.#place();
    this.#node.scrollTop = 0;
  }

  // It touches its token, so that a mouse can cross over, and never covers it.
  #place() {
    if (!this.#token) return;
    const token = [...this.#token.getClientRects()].findLast((box) => box.width) ?? this.#token.getBoundingClientRect();
    const [node, area] = [this.#node, this.#area.getBoundingClientRect()];
    const { style } = node;
    style.visibility = token.bottom < area.top || token.top > area.bottom ? "hidden" : "";
    // Near the right edge the card would measure narrower than it is.
    style.left = "0";
    const [above, below] = [token.top - CARD_MARGIN, innerHeight - token.bottom - CARD_MARGIN];
    const wholeHeight = node.scrollHeight + 2 * node.clientTop;
    const isBelow = below >= Math.min(wholeHeight, above);
    style.maxHeight = `${isBelow ? below : above}px`;
    style.top = `${isBelow ? Math.floor(token.bottom) : Math.ceil(token.top) - node.offsetHeight}px`;
    style.left = `${Math.max(CARD_MARGIN, Math.min(token.left, innerWidth - node.offsetWidth - CARD_MARGIN))}px`;
    node.classList.toggle("scrolls", node.scrollHeight > node.clientHeight);
  }

  #scroll(event) {
    const distance = CARD_SCROLL_OF_KEY[event.key];
    if (!distance || !this.#token || !this.#node.classList.contains("scrolls")) return;
    event.preventDefault();
    this.#node.scrollBy(0, distance);
  }

  #step(event) {
    const token = event.target.closest(".token");
    const next = token && {
      ArrowLeft: token.previousElementSibling,
      ArrowRight: token.nextElementSibling,
      Home: token.parentNode.firstElementChild,
      End: token.parentNode.lastElementChild,
    }[event.key];
    if (!next || event.altKey || event.metaKey) return;
    event.preventDefault();
    token.parentNode.querySelector('[tabindex="0"]').tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
  }
}
