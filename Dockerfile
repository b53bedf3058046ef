# Any glibc Linux whose `python3` is 3.11 or later and has venv. NVIDIA's library needs glibc.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
WORKDIR /src
RUN python3 -m venv /opt/pip && python3 -m venv --without-pip /opt/nvml-exporter
COPY requirements.txt .
RUN /opt/pip/bin/pip --python /opt/nvml-exporter install --quiet \
    --no-deps --only-binary :all: --requirement requirements.txt
COPY pyproject.toml README.md ./
COPY counters counters
COPY exporter exporter
RUN /opt/pip/bin/pip --python /opt/nvml-exporter install --quiet --no-deps . \
    && /opt/pip/bin/pip --python /opt/nvml-exporter check

FROM ${BASE}
COPY --from=build /opt/nvml-exporter /opt/nvml-exporter
COPY counters /etc/dcgm-exporter
# A new Docker volume at /state takes that directory's owner. /var/lib/nvml-exporter is left out:
# the exporter would keep its state there even with no volume, and lose it with the container.
RUN install -d -o 65532 -g 0 -m 770 /state
# A read-only root cannot cache bytecode, and a base may have none for the standard library.
RUN ln -s /opt/nvml-exporter/bin/nvml-exporter /usr/bin/nvml-exporter \
    && ln -s /opt/nvml-exporter/bin/nvml-exporter /usr/bin/dcgm-exporter \
    && chmod -R a+rX /etc/dcgm-exporter \
    && python3 -m compileall -q -j 0 -x '/(tests?|site-packages)/' \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

# NVIDIA's runtime injects the node's own library. `utility` is NVML without CUDA.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=utility
# For the GPU Operator, which lets one change little but the image: 4.8, 4.9 or both.
ARG COMPAT=
ENV NVML_EXPORTER_COMPAT=${COMPAT}
LABEL org.opencontainers.image.title=nvml-exporter \
    org.opencontainers.image.description="A Prometheus exporter for NVIDIA GPUs"
EXPOSE 9400
# The GPU Operator names no user, and the kubelet's socket admits only uid 0. Any other uid works
# without that socket, and the chart and deploy/ choose 65532 there.
USER 0
ENTRYPOINT ["nvml-exporter"]
