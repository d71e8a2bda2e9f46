# From the top of the checkout: docker build -f packaging/Dockerfile -t peerstream .
FROM debian:12-slim AS build
WORKDIR /source
COPY scripts scripts
RUN apt-get update && apt-get install -y --no-install-recommends make \
    && scripts/packages install build
# Not the whole checkout, which may hold a gateway's data folder, keys and all.
COPY Makefile .
COPY mk mk
COPY proto proto
COPY src src
RUN make -j"$(nproc)"

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
        libcurl4 libevent-extra-2.1-7 libevent-openssl-2.1-7 libjansson4 libldns3 libnghttp2-14 \
        libpcre2-8-0 libprotobuf-c1 libsqlite3-0 libssl3 libyaml-0-2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 850 peerstream \
    && install -d -m 700 -o peerstream /data
COPY --from=build /source/build/peerstream /usr/local/bin/

USER 850
ENV PEERSTREAM_DATA_DIR=/data PEERSTREAM_LISTEN=0.0.0.0:8503
VOLUME /data
EXPOSE 8503
HEALTHCHECK CMD ["peerstream", "status"]
ENTRYPOINT ["peerstream"]
CMD ["serve"]
