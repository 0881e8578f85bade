#!/usr/bin/env bash
# Installs the wheel, the sdist and the last commit (git+file://), and runs a study with each, away from the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
source containers/small_study.sh

checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
small_study "$work"
.venv/bin/python -m build --no-isolation --sdist --wheel --outdir "$work/dist" . > "$work/log" 2>&1 || { cat "$work/log"; fail "the build"; }
site_packages='import site; print(site.getsitepackages()[0])'

for package in "$work"/dist/*.whl "$work"/dist/*.tar.gz "git+file://$checkout"; do
  echo "== ${package#"$work"/dist/}"
  venv=$(mktemp -d "$work/venv.XXXX")
  .venv/bin/python -m venv --without-pip "$venv"
  # This lends the dependencies, which are gigabytes. It does not lend the checkout: .pth files do not nest.
  .venv/bin/python -c "$site_packages" > "$("$venv/bin/python" -c "$site_packages")/dependencies.pth"
  (
    cd "$venv"
    bin/python -m pip install --quiet --no-index --no-deps --no-build-isolation --ignore-installed "$package"
    [[ $(bin/python -c 'import validator; print(validator.__file__)') == "$venv"/* ]] || fail "the checkout was imported"
    status=0
    bin/validator --profile "$work/data/quick.yaml" --data "$work/data" --weights "$work/models" --out out || status=$?
    [[ $status == 3 || $status == 4 ]] || fail "the run exited with $status"
    bin/validator verify out/reports/*
    bin/validator encoders uni > /dev/null
  )
  expect_report "$venv/out"
done
echo "All three packages passed."
