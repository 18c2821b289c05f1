# Any Debian image with Rust and a C compiler will do.
ARG BUILDER=docker.io/library/rust:1.95-slim-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
# Dependencies stay compiled in the cache. Our own crates do not: cargo judges them by the times of
# their files, which say nothing when the cache was filled from another checkout.
RUN --mount=type=cache,id=troika-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=troika-target,target=/src/target,sharing=locked \
    cargo clean --release --locked --workspace \
    && cargo build --release --locked --bin troika \
    && install -D --strip target/release/troika /image/usr/bin/troika
# Beside it go the libraries that it links, and the authorities that bridges and token keys are
# checked against. A new volume takes the mode of /data, so any user id can write to it.
RUN ldd /image/usr/bin/troika | grep -o '/[^ ]*' | xargs cp --parents --target-directory=/image \
    && cp --parents /etc/ssl/certs/ca-certificates.crt /image \
    && cp --parents /usr/share/doc/libc6/copyright /usr/share/doc/libgcc-s1/copyright /image \
    && install -D -m 644 LICENSE /image/usr/share/doc/troika/LICENSE \
    && install -d -m 1777 /image/data /image/tmp

FROM scratch
LABEL org.opencontainers.image.title="Troika" \
    org.opencontainers.image.description="A message broker for MQTT, AMQP 0-9-1 and STOMP" \
    org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /image /
ENV PATH=/usr/bin \
    TROIKA_DATA_DIR=/data \
    TROIKA_LISTEN_MQTT=[::]:1883 \
    TROIKA_LISTEN_AMQP=[::]:5672 \
    TROIKA_LISTEN_STOMP=[::]:61613 \
    TROIKA_LISTEN_HTTP=[::]:15672
USER 65532:65532
VOLUME /data
EXPOSE 1883 5672 61613 15672
# The start period allows for recovery. The first success ends it.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["troika", "health", "--timeout=4"]
ENTRYPOINT ["troika"]
