"""What the examples of the OpenAPI description are made of."""

# The description is served with the name of a served model that has the ability in their place.
MODEL = "MODEL-NAME"
_OTHER_ABILITIES = ("embed", "classify", "rerank", "transcribe", "translate")
MODEL_WITH = {"generate": MODEL, **{each: f"{MODEL}:{each}" for each in _OTHER_ABILITIES}}
QUESTION = "What is the capital of France?"
DOCUMENTS = ["Oslo is in Norway.", "Paris is the capital of France."]
MESSAGES = [{"role": "user", "content": QUESTION}]
CHAT = {"model": MODEL, "messages": MESSAGES}
