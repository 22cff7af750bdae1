# A stack to try summaryctl on: PostgreSQL, NATS with JetStream, summaryctl, and the dept_counts example.
# docs/operations.md has the commands. Every port is published on loopback only.
name: summaryctl

x-summaryctl: &summaryctl
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    SUMMARYCTL_DATABASE_URL: postgres://demo@postgres:5432/demo?sslmode=disable
    SUMMARYCTL_NATS_URL: nats://nats:4222
    PGPASSWORD: ${DEMO_PASSWORD:-demo}

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: demo
      POSTGRES_DB: demo
      POSTGRES_PASSWORD: ${DEMO_PASSWORD:-demo}
    ports: ["127.0.0.1:${DEMO_POSTGRES_PORT:-15432}:5432"]
    volumes:
      - postgres:/var/lib/postgresql
      - ./examples/dept_counts/schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro
    healthcheck:
      # Over TCP, because the server that loads the schema listens only on its socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, demo, -d, demo]
      interval: 2s
      retries: 30

  nats:
    image: nats:2-alpine
    command: [--jetstream, --store_dir, /data, --http_port, "8222"]
    ports: ["127.0.0.1:${DEMO_NATS_PORT:-14222}:4222"]
    volumes: ["nats:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      retries: 30

  # Creates the example's summary, and exits.
  example:
    <<: *summaryctl
    command: [apply, /summaries]
    volumes: ["./examples/dept_counts/summaries:/summaries:ro"]
    healthcheck: {disable: true}
    depends_on:
      postgres: {condition: service_healthy}

  summaryctl:
    <<: *summaryctl
    command: [run]
    restart: unless-stopped
    ports: ["127.0.0.1:${DEMO_STATUS_PORT:-9477}:9477"]
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:9477/readyz"]
      interval: 2s
      retries: 30
    depends_on:
      postgres: {condition: service_healthy}
      nats: {condition: service_healthy}
      example: {condition: service_completed_successfully}

volumes:
  postgres:
  nats:
