# From the top of the repository: docker build -f packaging/Dockerfile -t pgparity .
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/pgparity pgparity
COPY --from=build /src/target/release/pgparity /usr/local/bin/
USER 10001:10001
WORKDIR /var/lib/pgparity
ENTRYPOINT ["pgparity"]
CMD ["--help"]
