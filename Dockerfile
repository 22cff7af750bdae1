FROM golang:1.26-bookworm AS build
WORKDIR /src
# The image's Go may be older than the patch release that go.mod names.
ENV GOTOOLCHAIN=auto CGO_ENABLED=1
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN go build -ldflags "-s -w -X github.com/summaryctl/summaryctl/internal/cli.version=${VERSION}" -o /out/summaryctl ./cmd/summaryctl

FROM debian:bookworm-slim
# curl is for the health check.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/summaryctl --shell /usr/sbin/nologin summaryctl \
    && install -d -o summaryctl -g summaryctl -m 700 /var/lib/summaryctl
COPY --from=build /out/summaryctl /usr/local/bin/summaryctl
USER 10001:10001
WORKDIR /var/lib/summaryctl
ENV SUMMARYCTL_DATA_DIR=/var/lib/summaryctl SUMMARYCTL_LISTEN=0.0.0.0:9477
EXPOSE 9477
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s CMD ["curl", "-fsS", "http://127.0.0.1:9477/healthz"]
ENTRYPOINT ["summaryctl"]
CMD ["run"]
