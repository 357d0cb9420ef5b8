# UNTRIED: this file has never been built or run. See docs/install.md.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/pgsluice ./cmd/pgsluice \
	&& mkdir /out/spill

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/pgsluice /pgsluice
COPY --from=build --chown=65534:65534 /out/spill /spill
USER 65534:65534
# A published port cannot reach the container's loopback, which is the usual default.
# So it starts only with PGSLUICE_ALLOW_FROM, and a certificate or PGSLUICE_ALLOW_PLAINTEXT.
ENV PGSLUICE_LISTEN=0.0.0.0:6543 PGSLUICE_TEMP_DIR=/spill
EXPOSE 6543
ENTRYPOINT ["/pgsluice"]
CMD ["serve"]
