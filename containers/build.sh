#!/usr/bin/env bash
# Builds the image and writes its bill of materials to dist/sbom.cdx.json. Arguments go to the engine's "build".
# Variables: ENGINE (docker, podman or buildah), IMAGE (the tag), BASE, CUDA, TORCH_INDEX. See docs/operate.md.
set -euo pipefail
source "$(dirname "$0")/engine.sh"

case ${CUDA:-13} in
  13) ;;
  12) TORCH_INDEX=${TORCH_INDEX:-https://download.pytorch.org/whl/cu126} ;;
  *)
    echo "error: CUDA=$CUDA: There is no such build." >&2
    echo "fix:   Write CUDA=13 for NVIDIA driver 580 or later, or CUDA=12 for an older driver or a V100." >&2
    exit 2
    ;;
esac

scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
version=$(sed -n 's/^__version__ = "\(.*\)"/\1/p' validator/version.py)
revision=$(git describe --always --dirty --abbrev=12 --exclude '*' 2> /dev/null || echo unknown)
options=(--file containers/Dockerfile --tag "$IMAGE" --build-arg "VERSION=$version" --build-arg "REVISION=$revision")

# A Debian base made from Debian's packages, for a host that reaches those and no container registry.
bootstrap_base() {
  BASE=localhost/validator-base:bookworm
  options+=(--pull-never)
  buildah inspect --type image "$BASE" > /dev/null 2>&1 && return
  debootstrap --variant=minbase --include=ca-certificates bookworm "$scratch/base" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
  rm -f "$scratch"/base/var/cache/apt/archives/*.deb
  local container
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$scratch/base" /
  buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  buildah commit --quiet --rm "$container" "$BASE"
}

# The build finds packages where this host's pip does. The settings are lent to it, and stay out of the image.
lend_pip_settings() {
  local key value place
  echo "[global]" > "$scratch/pip.conf"
  for key in index-url extra-index-url find-links trusted-host proxy cert; do
    # The last match is the environment's, which overrides the files.
    value=$(python3 -m pip config list 2> /dev/null | sed -n "s/^\(global\|:env:\)\.$key='\(.*\)'$/\2/p" | tail -n 1 || true)
    value=${value//\\n/ }
    [[ -z $value ]] && continue
    if [[ $value =~ (^|[[:space:]])(file://)?/ ]]; then
      [[ $ENGINE == docker ]] && continue  # its builds cannot mount the host's folders
      for place in $value; do
        place=${place#file://}
        # An index on disk links to files beside its "simple" folder.
        [[ $place == /* && -e $place ]] && options+=(--volume "${place%/simple*}:${place%/simple*}:ro")
      done
    fi
    echo "$key = $value" >> "$scratch/pip.conf"
  done
  options+=(--secret "id=pip,src=$scratch/pip.conf")
}

if [[ $ENGINE == buildah && -z ${BASE:-} && $EUID == 0 ]] && command -v debootstrap > /dev/null; then
  bootstrap_base
fi
lend_pip_settings
[[ -n ${BASE:-} ]] && options+=(--build-arg "BASE=$BASE")
[[ -n ${TORCH_INDEX:-} ]] && options+=(--build-arg "TORCH_INDEX=$TORCH_INDEX")
[[ -n ${CUDA:-} ]] && options+=(--build-arg "CUDA=$CUDA")
[[ $ENGINE == buildah ]] && options+=(--layers)
DOCKER_BUILDKIT=1 "$ENGINE" build "${options[@]}" "$@" .

mkdir -p dist
sbom=/usr/share/validator/sbom.cdx.json
if [[ $ENGINE == buildah ]]; then
  container=$(buildah from --pull-never "$IMAGE")
  trap 'buildah rm "$container" > /dev/null; rm -rf --one-file-system "$scratch"' EXIT
  buildah run "$container" -- cat "$sbom" > dist/sbom.cdx.json
else
  "$ENGINE" run --rm --pull never --network none --entrypoint cat "$IMAGE" "$sbom" > dist/sbom.cdx.json
fi
echo "Built $IMAGE with $ENGINE. Its bill of materials is dist/sbom.cdx.json."
