# Sourced by build.sh and test.sh: moves to the top of the checkout, and sets ENGINE and IMAGE.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

IMAGE=${IMAGE:-validator}
if [[ -z ${ENGINE:-} ]]; then
  # "info" fails where Docker's client is installed and no engine runs.
  for candidate in docker podman buildah; do
    if "$candidate" info > /dev/null 2>&1; then
      ENGINE=$candidate
      break
    fi
  done
fi
if [[ ! ${ENGINE:-} =~ ^(docker|podman|buildah)$ ]]; then
  echo "error: None of Docker, Podman and Buildah works here." >&2
  echo "fix:   Start Docker, or install one of the others: sudo apt-get install buildah debootstrap" >&2
  exit 2
fi
if [[ $ENGINE == buildah ]]; then
  # This needs no container runtime, so it also works inside another container.
  export BUILDAH_ISOLATION=${BUILDAH_ISOLATION:-chroot}
fi
export ENGINE IMAGE
