# From the repository's root:
#   docker build -f deploy/Dockerfile -t archwright:cpu .
#   docker build -f deploy/Dockerfile -t archwright:cuda --build-arg TORCH=cu132 .
# The CUDA wheels include the CUDA libraries; the host needs only NVIDIA's driver and container toolkit.
FROM python:3.14-slim
ARG TORCH=cpu

# KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY constraints.txt /tmp/source/
RUN pip install --no-cache-dir --index-url "https://download.pytorch.org/whl/${TORCH}" "$(grep '^torch==' /tmp/source/constraints.txt)"
COPY . /tmp/source
RUN pip install --no-cache-dir -c /tmp/source/constraints.txt /tmp/source && rm -rf /tmp/source

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
# Without this file, a Ray head node queries the cloud providers' metadata endpoints.
RUN echo 'provider: {type: local}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["archwright", "--help"]
