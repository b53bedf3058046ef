#!/bin/sh
# Usage: [IMAGE=nvml-exporter] deploy/docker-run.sh [EXPORTER FLAGS]

# The volume keeps the GPUs' faults. Simulated GPUs must not be remembered as real ones.
case "$*" in *-simulate*) state=/state/simulated ;; *) state=/state ;; esac
exec docker run --detach --name nvml-exporter --restart unless-stopped \
  --gpus all --publish 9400:9400 --env NODE_NAME="$(hostname)" \
  --volume nvml-exporter:/state --env NVML_EXPORTER_STATE_DIR="$state" \
  --user 65532:65532 --read-only --cap-drop ALL --security-opt no-new-privileges --memory 768m \
  "${IMAGE:-nvml-exporter}" --expect-gpus=all "$@"
