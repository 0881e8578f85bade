# Build from the top of the checkout with containers/build.sh, or: docker build -f containers/Dockerfile -t validator .
# PyPI's torch carries its CUDA libraries, so the base needs none.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS system
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      ca-certificates python3 python3-venv libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0 \
      fontconfig fonts-dejavu-core fonts-noto-core fonts-noto-cjk \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && fc-cache --system-only \
 && useradd --uid 1000 --user-group --no-create-home --home-dir /nonexistent validator \
 && mkdir /data /out /models /keys


# torch is gigabytes. With its part of the lock file apart, a change to any other dependency leaves its layer alone.
FROM system AS locks
COPY containers/split_lock.py requirements.lock requirements-dev.lock /source/
RUN python3 /source/split_lock.py /source /locks


FROM system AS package
COPY --from=locks /locks/build.txt /locks/
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    python3 -m venv /builder \
 && /builder/bin/pip install --no-cache-dir --no-deps --only-binary :all: --require-hashes -r /locks/build.txt
COPY LICENSE README.md pyproject.toml /source/
COPY profiles /source/profiles
COPY templates /source/templates
COPY validator /source/validator
RUN /builder/bin/pip install --no-cache-dir --no-index --no-deps --no-build-isolation --target /package /source \
 && rm -r /package/bin


FROM system AS dependencies
# Another build of the same torch release, for a CPU or an older driver, comes from PyTorch's index and has no hashes here.
ARG TORCH_INDEX=
COPY --from=locks /locks/torch.txt /locks/torch-release.txt /usr/share/validator/
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    python3 -m venv /opt/venv \
 && if [ -z "$TORCH_INDEX" ]; \
    then set -- --no-deps --require-hashes -r /usr/share/validator/torch.txt; \
    else set -- --index-url "$TORCH_INDEX" -r /usr/share/validator/torch-release.txt; \
    fi \
 && /opt/venv/bin/pip install --no-cache-dir --only-binary :all: "$@"
COPY --from=locks /locks/others.txt /usr/share/validator/
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    /opt/venv/bin/pip install --no-cache-dir --no-deps --only-binary :all: --require-hashes --force-reinstall \
      -r /usr/share/validator/others.txt \
 && /opt/venv/bin/pip check \
 && /opt/venv/bin/pip uninstall --yes pip
# Where that index does not answer, pip takes the default build from any extra index, and says nothing of it.
ARG CUDA=
RUN /opt/venv/bin/python -c "import torch; cuda = str(torch.version.cuda); assert cuda.startswith('$CUDA'), f'torch is for CUDA {cuda}'"


FROM dependencies
ARG VERSION=unknown
ARG REVISION=unknown
COPY --from=package /package /opt/package
COPY containers/entrypoint.py containers/sbom.py /usr/share/validator/
ENV VALIDATOR_IMAGE="validator ${VERSION} (revision ${REVISION})" \
    LANG=C.UTF-8 HF_HUB_DISABLE_TELEMETRY=1 NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN echo /opt/package > "$(/opt/venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/validator.pth" \
 && install -m 755 /usr/share/validator/entrypoint.py /usr/local/bin/validator \
 && /opt/venv/bin/python /usr/share/validator/sbom.py > /usr/share/validator/sbom.cdx.json \
 && chmod -R a+rX /opt/package /usr/share/validator
LABEL org.opencontainers.image.title="validator" \
      org.opencontainers.image.description="Tells a laboratory whether a pathology foundation model behaves the same on each of its slide scanners." \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}"
USER 1000:1000
WORKDIR /
ENTRYPOINT ["validator"]
