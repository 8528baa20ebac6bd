# export RAY_AUTH_TOKEN=$(openssl rand -hex 32) ARCHWRIGHT_STORE_PASSWORD=$(openssl rand -hex 32)
# docker compose -f deploy/compose.yaml up --build --detach --scale worker=2
name: archwright

x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile, args: {TORCH: "${TORCH:-cpu}"}}
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN}
    ARCHWRIGHT_STORE_PASSWORD: ${ARCHWRIGHT_STORE_PASSWORD:?set ARCHWRIGHT_STORE_PASSWORD}
  shm_size: 4gb
  init: true
  restart: unless-stopped

services:
  redis:
    image: redis:7.4
    environment:
      PASSWORD: ${ARCHWRIGHT_STORE_PASSWORD:?set ARCHWRIGHT_STORE_PASSWORD}
    command:
      - sh
      - -c
      - exec docker-entrypoint.sh redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction --requirepass "$$PASSWORD"
    ports: ["127.0.0.1:6380:6379"]
    volumes: ["jobs:/data"]
    restart: unless-stopped

  head:
    <<: *node
    command: ray start --head --block --num-cpus=0 --dashboard-host=0.0.0.0
    ports: ["127.0.0.1:8265:8265"]
    depends_on: [redis]

  worker:
    <<: *node
    command: ray start --block --address=head:6379
    depends_on: [head]

  # TORCH=cu132 docker compose -f deploy/compose.yaml --profile gpu up --build --detach --scale worker=0
  gpu-worker:
    <<: *node
    command: ray start --block --address=head:6379
    depends_on: [head]
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  jobs:
