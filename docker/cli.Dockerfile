# The pfsd command, without torch or a compiler. BASE is any Debian or Ubuntu image.
#   docker build -f docker/cli.Dockerfile -t pfsd .
ARG BASE=debian:bookworm-slim

FROM $BASE AS runtime
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates python3 \
 && rm -rf /var/lib/apt/lists/*

FROM runtime AS build
RUN apt-get update \
 && apt-get install --yes --no-install-recommends gcc libc6-dev python3-dev python3-venv
ARG EXTRAS=s3,http,zstd,lz4
ARG PIP_INDEX_URL
COPY LICENSE MANIFEST.in README.rst pyproject.toml setup.py /source/
COPY parallel_fs_dataset /source/parallel_fs_dataset
# setup.py falls back to Python if the scanner does not compile. An image must not.
RUN python3 -m venv /venv \
 && /venv/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}" \
 && /venv/bin/pfsd --version | grep "C scanner" \
 && /venv/bin/pip uninstall --yes pip setuptools

FROM runtime
COPY --from=build /venv /venv
ENV PATH=/venv/bin:$PATH LANG=C.UTF-8
USER 65534:65534
ENTRYPOINT ["pfsd"]
CMD ["--help"]
