#!/bin/sh
# Usage: [IMAGE=nvml-exporter] deploy/docker-run.sh [EXPORTER FLAGS]
exec docker run --detach --name nvml-exporter --restart unless-stopped \
  --gpus all --publish 9400:9400 --env NODE_NAME="$(hostname)" \
  --user 65532:65532 --read-only --cap-drop ALL --security-opt no-new-privileges --memory 512m \
  "${IMAGE:-nvml-exporter}" --expect-gpus=all "$@"
