#!/usr/bin/env bash
# Builds the image and uses it as a locked-down site would: not root, no network, and only /out and /tmp writable.
set -euo pipefail
source "$(dirname "$0")/engine.sh"
source containers/small_study.sh
[[ $ENGINE != buildah || $EUID == 0 ]] || fail "with Buildah this test needs root, to take away the network"

containers/build.sh "$@"
work=$(mktemp -d)
small_study "$work"
other_studies "$work"
mkdir -m 777 "$work/out" "$work/stopped" "$work/others"
mkdir -m 555 "$work/closed"
inputs=(--volume "$work/data:/data:ro" --volume "$work/models:/models:ro")

# start USER [OPTION...] -- PROGRAM [ARGUMENT...] replaces its shell, so that $! is the engine's process.
if [[ $ENGINE == buildah ]]; then
  container=$(buildah from --pull-never "$IMAGE")
  trap 'buildah rm "$container" > /dev/null; rm -rf --one-file-system "$work"' EXIT
  entrypoint=$(buildah inspect --type image --format '{{.OCIv1.Config.Entrypoint}}' "$IMAGE")
  start() {
    local options=(--user "$1" --volume "$(mktemp -d "$work/tmp.XXXX"):/tmp")
    chmod 1777 "$work"/tmp.*
    for _ in "${@:2}"; do
      shift
      [[ $1 == -- ]] && break
      options+=("$1")
    done
    # Buildah has no --read-only. The root belongs to root, so it is enough to cover the folders that anyone may write.
    options+=(--volume "$work/closed:/var/tmp:ro" --volume "$work/closed:/run/lock:ro")
    exec unshare --net buildah run "${options[@]}" "$container" "$@"
  }
else
  trap '(start 0 --volume "$work:/work" -- sh -c "rm -rf /work/out/* /work/stopped/* /work/others/*"); rm -rf "$work"' EXIT
  entrypoint=$("$ENGINE" image inspect --format '{{.Config.Entrypoint}}' "$IMAGE")
  start() {
    local options=(--user "$1" --rm --pull never --read-only --network none --tmpfs /tmp)
    for _ in "${@:2}"; do
      shift
      [[ $1 == -- ]] && break
      options+=("$1")
    done
    exec "$ENGINE" run "${options[@]}" --entrypoint "$2" "$IMAGE" "${@:3}"
  }
fi

# check TITLE STATUS PATTERN USER ...: runs in the image, and compares the exit status and the output.
check() {
  local status=0
  echo "== $1"
  (start "${@:4}") > "$work/log" 2>&1 || status=$?
  [[ $status =~ ^($2)$ ]] && grep -qE -- "$3" "$work/log" && ! grep -q Traceback "$work/log" && return
  cat "$work/log"
  fail "expected exit status $2 and \"$3\"; the status was $status"
}

[[ $entrypoint == "[validator]" ]] || fail "the entry point is $entrypoint"
check "Nothing on the root can be written" 0 "^writable:$" 1000:1000 -- sh -c '
  echo writable: $(find / \( -path /proc -o -path /sys -o -path /dev -o -path /tmp \) -prune \
    -o -writable ! -type l -print 2> /dev/null)'
check "There is no network" 0 "^lo$" 1000:1000 -- python3 -c 'import socket; print(*dict(socket.if_nameindex()).values())'
check "There is no compiler" 0 "^0$" 1000:1000 -- sh -c 'ls /usr/bin | grep -cxE "cc|gcc|g\+\+|clang|ld" || true'
check "There are fonts for Chinese and Arabic" 0 "Noto.*Noto" 1000:1000 -- \
  sh -c 'echo $(fc-match :charset=4e2d family) $(fc-list :charset=0627 family | grep -m 1 Noto)'
check "With nothing mounted it names the mounts" 2 "/data" 1000:1000 -- validator --profile breast-er
check "It says when /out cannot be written" 2 "/out.*writ" 1000:1000 "${inputs[@]}" --volume "$work/closed:/out" -- \
  validator --profile /data/quick.yaml
check "With no weights it says where they go" 2 "/models/phikon/model.safetensors" 1000:1000 "${inputs[@]}" \
  --volume "$work/out:/out" -- validator --profile /data/quick.yaml --encoder phikon

check "The self-test passes" 0 "^PASS: 7 pass" 1000:1000 "${inputs[@]}" --volume "$work/out:/out" -- \
  validator selftest --encoder "$ENCODER"
check "An ONNX head gives a pass" 0 "^PASS +twin" 1000:1000 --volume "$work/onnx:/data:ro" --volume "$work/others:/out" -- \
  validator --profile breast-er
check "qc stops a scanner that changed" 3 "^A: .*Controls: OUT OF CONTROL" 1000:1000 --volume "$work/controls:/data:ro" \
  --volume "$work/models:/models:ro" --volume "$work/others:/out" -- validator qc --profile /data/short.yaml
check "A study runs as uid 1000, on the CPU" '3|4' "Using the CPU" 1000:1000 "${inputs[@]}" --volume "$work/out:/out" -- \
  validator --profile /data/quick.yaml
cat "$work/log"
expect_report "$work/out"
report=$(basename "$work"/out/reports/*)
grep -q '"image": "validator ' "$work/out/reports/$report/results.json" || fail "the report does not name the image"
grep -q '"report_id": "selftest-' "$work/out/reports/$report/results.json" || fail "the report cites no self-test"
check "The report verifies in the image" 0 . 1000:1000 --volume "$work/out:/out:ro" -- validator verify "/out/reports/$report"
.venv/bin/validator verify "$work/out/reports/$report" || fail "the report does not verify outside the image"

echo "== SIGTERM stops a run cleanly"
run=(4242:4242 "${inputs[@]}" --volume "$work/stopped:/out" -- validator --profile /data/quick.yaml)
start "${run[@]}" > "$work/log" 2>&1 &
running=$!
until [[ -n $(find "$work/stopped" -name '*.h5' -print -quit) ]]; do
  kill -0 "$running" || { cat "$work/log"; fail "the run ended before it extracted a slide"; }
  sleep 0.1
done
# Docker and Podman pass the signal on. Buildah would turn it into SIGKILL, so it goes to the command below Buildah.
command=$running
while [[ $ENGINE == buildah && $(ps -o comm= -p "$command") != validator ]]; do
  command=$(ps -o pid= --ppid "$command" | awk 'NR == 1 { print $1 }')
done
kill -TERM "$command"
SECONDS=0 status=0
wait "$running" || status=$?
[[ $status == 143 ]] && grep -q "^Stopped" "$work/log" && ! grep -q Traceback "$work/log" || { cat "$work/log"; fail "status $status"; }
((SECONDS < 10)) || fail "stopping took $SECONDS s, and Docker kills after 10"
left=$(find "$work/stopped" -name '*.partial' -o -path '*/reports/*'; find "$work" -path "$work/tmp.*" -path '*/.validator-*')
[[ -z $left ]] || fail "it left $left"
check "The same command resumes, under a uid that has no name" '3|4' . "${run[@]}"
expect_report "$work/stopped"
echo "The image passed, with $ENGINE."
