# For a machine with two GPUs: one worker reads long prompts, and the other writes the answers.
# Each finds its own address for the transfer, and the network `bus` lets them reach every port of each other.
services:
  worker:
    environment: {TOKENBUS_ROLE: decode}
    deploy:
      resources:
        reservations:
          devices: !override [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]

  prefill:
    extends: {file: docker-compose.yml, service: worker}
    # The worker's service builds the image.
    build: !reset null
    command: worker ${WORKER_ARGS:-} ${PREFILL_ARGS:-}
    environment: {TOKENBUS_ROLE: prefill}
    ports: !override ["127.0.0.1:8004:9000"]
    deploy:
      resources:
        reservations:
          devices: !override [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]
