# docker compose -f deploy/compose.yaml up --build
name: lockside

x-lockside-image: &lockside-image
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  redis:
    image: redis:8
    restart: unless-stopped

  lockside:
    <<: *lockside-image
    restart: unless-stopped
    depends_on: [redis]
    environment:
      LOCKSIDE_REDIS: redis://redis:6379
      LOCKSIDE_HTTP_LISTEN: 0.0.0.0:7471
      LOCKSIDE_STATE_DIR: /var/lib/lockside
    ports: ["127.0.0.1:7471:7471"]
    volumes: ["socket:/run/lockside", "state:/var/lib/lockside"]
    # Readiness is safe here: Compose holds `app` back for it, but restarts nothing.
    healthcheck:
      test: [CMD, lockside, health]
      interval: 2s
      timeout: 5s
      start_period: 30s
    stop_grace_period: 15s

  # Replace this with your application. It needs the socket's volume and the group.
  app:
    <<: *lockside-image
    user: "1000:1000"
    group_add: ["65532"]
    volumes: ["socket:/run/lockside"]
    depends_on:
      lockside:
        condition: service_healthy
    environment:
      LOCKSIDE_SERVER: unix:/run/lockside/lockside.sock
    command: [run, example, --, printenv, LOCKSIDE_FENCING_TOKEN]
    init: true
    healthcheck:
      disable: true

volumes:
  socket:
  state:
