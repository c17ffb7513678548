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

# The OpenMP build of OpenBLAS shares PyTorch's threads; the default one would start its own.
RUN set -eu; \
    packages="python3-venv ca-certificates git libopenblas-openmp-dev"; \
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

# One environment for PyTorch 2.2 and for today's; docs/pytorch-source-build.md explains the bounds.
# The three groups are for building, for importing, and for running PyTorch's own test files.
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --disable-pip-version-check \
        "cmake>=3.29,<4" "numpy>=1.26,<2" "setuptools>=77.0.3,<80" "wheel<0.46" \
        "scikit-build-core>=1.1.1" "packaging>=24.2" astunparse pyyaml requests six \
        filelock fsspec jinja2 networkx "sympy>=1.13.3" "typing-extensions>=4.15" \
        expecttest hypothesis psutil pytest

ENV PATH=/opt/venv/bin:$PATH
