// The API words its errors for programmers. These are the words for a person.

const WORDS_OF_CODE = {
  invalid_api_key: "The API key was refused.",
  model_not_found: "This model is not available any more.",
  no_worker: "No worker is running this model.",
  overloaded: "The server is too busy.",
  too_many_connections: "The server is too busy.",
  shutting_down: "The server is shutting down.",
  request_too_large: "The conversation is too large for this server. Shorten your message, or start a new chat.",
};
const NAME_OF_SETTING = { temperature: "Temperature", max_completion_tokens: "Max tokens", top_logprobs: "Alternatives" };

class ApiFailure extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

function wordsFor({ message, code, param }) {
  if (Object.hasOwn(WORDS_OF_CODE, code)) return WORDS_OF_CODE[code];
  if (code === "context_length_exceeded") {
    const [, length, most] = message.match(/too long: (.+?) tokens > (\d+)/) ?? [];
    const sizes = most ? `: it has ${length} tokens, and ${most} fit` : "";
    return `The conversation is too long for this model${sizes}. Shorten your message, or start a new chat.`;
  }
  // The wait is told once, from the header.
  const sentence = message.replace(/^Invalid request format: |\.? Try again in \d+ s$|\.$/g, "");
  if (!Object.hasOwn(NAME_OF_SETTING, param)) return `${sentence.replace("`messages`", "The conversation")}.`;
  return `${sentence.replace(`\`${param}\``, NAME_OF_SETTING[param])}. Change it in Settings.`;
}

async function failureOf(response) {
  // A proxy's error is seldom JSON.
  const error = (await response.json().catch(() => null))?.error;
  const words = error?.message ? wordsFor(error) : `The server, or a proxy before it, gave error ${response.status}.`;
  const seconds = Number(response.headers.get("retry-after"));
  const advice = seconds ? ` Try again in ${seconds > 1 ? `${count(seconds)} seconds` : "a moment"}.` : "";
  return new ApiFailure(words + advice, response.status);
}
