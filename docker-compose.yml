# A load balancer, two frontends, NATS and a GPU worker. Settings are in .env.example, the manual in docs/deploy.md.
name: tokenbus

x-tokenbus: &tokenbus
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The drain below, and time to hand over what is left and exit.
  stop_grace_period: 135s

x-options: &options
  TOKENBUS_NATS: nats://nats:4222
  TOKENBUS_ADMIN_HOST: 0.0.0.0
  TOKENBUS_ADMIN_PORT: 9000
  TOKENBUS_DRAIN_SECONDS: 120

x-ready: &ready
  # Python is the one HTTP client that both images have.
  test:
    - CMD
    - python3
    - -c
    - >-
      import http.client, sys; admin = http.client.HTTPConnection("127.0.0.1:9000");
      admin.request("GET", "/ready"); sys.exit(admin.getresponse().status != 200)
  interval: 5s
  timeout: 10s
  # Generous, since `up` gives up on a container that is still starting after it, as on a busy machine.
  start_period: 5m

x-frontend-image: &frontend-image
  image: tokenbus-frontend:0.1.0
  # The image is built here, so a registry's image of that name would be a stranger's.
  pull_policy: never

x-frontend: &frontend
  <<: [*tokenbus, *frontend-image]
  command: frontend ${FRONTEND_ARGS:-}
  environment:
    <<: *options
    TOKENBUS_HOST: 0.0.0.0
    TOKENBUS_PORT: 8000
    TOKENBUS_API_KEYS: /keys/keys.toml
    TOKENBUS_ROUTES: ${ROUTES_FOLDER:+/routes/routes.toml}
    TOKENBUS_EXPECT_MODEL: ${MODEL_NAME:-${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}}
  # Folders, since an editor may replace a file by a rename.
  volumes: ["${KEYS_FOLDER:-keys}:/keys:ro", "${ROUTES_FOLDER:-./deploy/routes}:/routes:ro"]
  read_only: true
  tmpfs: [/tmp]
  networks:
    bus:
    edge: {aliases: [frontend]}
  healthcheck: *ready
  depends_on:
    nats: {condition: service_healthy}
    # So that the worker stops last.
    worker: {condition: service_started}

services:
  balancer:
    image: nginx:1.30.6-alpine
    command: [nginx, -c, /etc/nginx/nginx.conf, -g, "daemon off;"]
    restart: unless-stopped
    ports: ["${LISTEN:-127.0.0.1:8000}:8080"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    networks: [edge]
    # Each request has its own connection to a frontend, so ports must be free again soon.
    sysctls: {net.ipv4.tcp_tw_reuse: 1}
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8080/ready"]
      interval: 5s
      timeout: 15s
      start_period: 5m
    stop_signal: SIGQUIT
    stop_grace_period: 135s
    depends_on:
      frontend-1: {condition: service_healthy}
      frontend-2: {condition: service_healthy}

  # Two services rather than two replicas, so that each can be replaced while the other serves.
  frontend-1:
    <<: *frontend
    # Once, for every service that runs this image.
    build:
      context: .
      dockerfile: deploy/frontend.Dockerfile
    ports: ["127.0.0.1:8001:9000"]

  frontend-2:
    <<: *frontend
    ports: ["127.0.0.1:8002:9000"]

  worker:
    <<: *tokenbus
    image: tokenbus-worker:0.1.0
    pull_policy: never
    build:
      context: .
      dockerfile: deploy/worker.Dockerfile
    command: worker ${WORKER_ARGS:-}
    environment:
      <<: *options
      TOKENBUS_MODEL: ${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
      TOKENBUS_SERVED_MODEL_NAME: ${MODEL_NAME:-}
      HF_TOKEN: ${HF_TOKEN:-}
      # Compiled kernels outlive the container too.
      VLLM_CACHE_ROOT: /models/vllm
    volumes: ["${MODELS_FOLDER:-models}:/models"]
    ports: ["127.0.0.1:8003:9000"]
    networks: [bus]
    init: true
    shm_size: 16g
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    healthcheck:
      <<: *ready
      # A first start downloads and compiles the model.
      start_period: 2h
    depends_on:
      nats: {condition: service_healthy}

  nats:
    image: nats:2.12.15-alpine
    command: [nats-server, --config, /etc/nats/nats.conf]
    restart: unless-stopped
    volumes: ["./deploy/nats.conf:/etc/nats/nats.conf:ro", "nats:/data"]
    networks: [bus]
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
      timeout: 10s
      start_period: 5m

  # Not a server: `docker compose run --rm keys add NAME`.
  keys:
    <<: *frontend-image
    profiles: [tools]
    entrypoint: [tokenbus, keys]
    environment: {TOKENBUS_API_KEYS: /keys/keys.toml}
    volumes: ["${KEYS_FOLDER:-keys}:/keys"]
    network_mode: none

# The balancer, which faces the world, cannot reach NATS or the worker.
networks:
  bus:
  edge:

volumes:
  keys:
  models:
  nats:
