# The helper pods that copy stored data: docker build --target copy --tag convoy-copy:VERSION .
FROM debian:bookworm-slim AS copy
RUN apt-get update && apt-get install --yes --no-install-recommends rsync && rm -r /var/lib/apt/lists/*

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release && hack/rootfs.sh /image target/release/convoy target/release/convoyctl

# hack/image.sh reads the last three lines.
FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
CMD ["convoy", "--help"]
