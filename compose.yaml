# Not run by this project's tests, which have no Docker engine. See docs/server.md.
#   export DPROV_TOKEN=$(openssl rand -hex 24)
#   docker compose up --build
services:
  dprov:
    build: .
    command: [serve, --grpc, "0.0.0.0:4317", --http, "0.0.0.0:4318", --retain, 30d, --max-size, 10GB]
    environment:
      DPROV_TOKEN: ${DPROV_TOKEN:?set a token}
    # Published to this machine alone. Add TLS before you open them to a network.
    ports:
      - "127.0.0.1:4317:4317"
      - "127.0.0.1:4318:4318"
    volumes:
      - runs:/data
    mem_limit: 1g
    # Longer than the 20 seconds that the server gives to requests in progress.
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  runs:
