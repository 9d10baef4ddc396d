"""From an audio file to a transcript's tokens, in the same way for every engine."""
