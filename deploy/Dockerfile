# From the repository's root: docker build -f deploy/Dockerfile -t lockside .
FROM rust:1.95-slim-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock build.rs ./
# Cargo refuses a manifest whose benchmarks are missing, although they are not built.
COPY benches benches
COPY lua lua
COPY proto proto
COPY src src
RUN cargo build --release --locked --bin lockside

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /build/target/release/lockside /usr/local/bin/
# A new volume mounted at either takes this owner and mode.
RUN install -d -o 65532 -g 65532 -m 0750 /run/lockside \
 && install -d -o 65532 -g 65532 -m 0700 /var/lib/lockside
# Keeps the state folder writable under --read-only, and through a restart of the container.
VOLUME /var/lib/lockside
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
ENV LOCKSIDE_LISTEN=unix:/run/lockside/lockside.sock \
    LOCKSIDE_SERVER=unix:/run/lockside/lockside.sock \
    XDG_STATE_HOME=/var/lib \
    LOCKSIDE_LOG_FORMAT=json
# Not readiness: a restart during a Redis outage would erase the leases that the server could restore.
HEALTHCHECK --interval=10s --timeout=5s CMD ["lockside", "health", "--live"]
ENTRYPOINT ["lockside"]
CMD ["serve"]
