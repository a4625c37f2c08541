# From the repository's root: docker build -f deploy/Dockerfile -t lockside .
# A release has the same last stage, on a smaller base and with a binary that was built beforehand.
ARG BASE=debian:bookworm-slim

FROM rust:1.95-slim-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock build.rs ./
# Cargo refuses a manifest whose benchmarks are missing, although they are not built.
COPY benches benches
COPY lua lua
COPY proto proto
COPY src src
RUN cargo build --release --locked --bin lockside

FROM $BASE
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /build/target/release/lockside /usr/local/bin/
# A new volume mounted at either takes this owner and mode.
RUN mkdir -p /run/lockside /var/lib/lockside \
 && chown 65532:65532 /run/lockside /var/lib/lockside \
 && chmod 0750 /run/lockside \
 && chmod 0700 /var/lib/lockside
# Keeps the state folder writable under --read-only, and through a restart of the container.
VOLUME /var/lib/lockside
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
# The user has no entry in /etc/passwd, and without a home the server would not look at XDG_STATE_HOME.
ENV HOME=/nonexistent \
    LOCKSIDE_LISTEN=unix:/run/lockside/lockside.sock \
    LOCKSIDE_SERVER=unix:/run/lockside/lockside.sock \
    XDG_STATE_HOME=/var/lib \
    LOCKSIDE_LOG_FORMAT=json
# Not readiness: a restart during a Redis outage would erase the leases that the server could restore.
HEALTHCHECK --interval=10s --timeout=5s CMD ["lockside", "health", "--live"]
ENTRYPOINT ["lockside"]
CMD ["serve"]
