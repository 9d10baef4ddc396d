"""What a frontend costs, beside vLLM's Rust frontend and NVIDIA Dynamo's: `make bench`."""
