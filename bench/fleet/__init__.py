"""`make bench-fleet`: what a thousand workers cost a frontend, and the pause when one is killed."""
