# Keeps DCGM's host engine running on a socket, except while either of two files exists.
# It ends only when the pod does, because a container that has ended makes its pod unready.
socket=$1 stop_file=$2 release_file=$3 engine=

is_wanted() { [ ! -e "$stop_file" ] && [ ! -e "$release_file" ]; }
trap '[ -z "$engine" ] || { kill "$engine"; wait "$engine"; }; exit 0' TERM

# The exporter may run as another user, and only this pod has the socket's directory.
umask 0
# GKE's driver is mounted here.
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64"

while true; do
  if is_wanted; then
    nv-hostengine -n -d "$socket" --log-level ERROR -f - &
    engine=$! patience=10
    while kill -0 "$engine" 2>/dev/null; do
      if ! is_wanted; then
        # A hung engine does not act on SIGTERM.
        patience=$((patience - 1))
        if [ "$patience" -gt 0 ]; then kill "$engine"; else kill -KILL "$engine"; fi
      fi
      sleep 1
    done
    wait "$engine"
    echo "nv-hostengine ended with status $?"
    engine=
  fi
  sleep 5 &
  wait $!
done
