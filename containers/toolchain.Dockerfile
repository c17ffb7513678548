ARG BASE=debian:bookworm-slim
FROM ${BASE}

# This step is the same, byte for byte, in both Dockerfiles, so that the images share its layer.
RUN set -eu; \
    packages="python3 python3-dev gcc g++ make cmake ninja-build ccache libgomp1 util-linux"; \
    missing=""; \
    for package in $packages; do \
        dpkg -s "$package" 2>/dev/null | grep -q "^Status: .* installed" || missing="$missing $package"; \
    done; \
    if [ -n "$missing" ]; then \
        apt-get update; \
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $missing; \
        apt-get clean; \
        rm -rf /var/lib/apt/lists/*; \
    fi
