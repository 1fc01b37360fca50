# The test suite, with every server that it uses. Arguments go to pytest.
# BASE is any Debian or Ubuntu image, and MICROMAMBA any image that has /bin/micromamba.
#   docker build -f docker/test.Dockerfile -t pfsd-test .
ARG BASE=debian:bookworm-slim
ARG MICROMAMBA=mambaorg/micromamba:2

FROM $MICROMAMBA AS micromamba

FROM $BASE
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY .ci/install-programs .ci/programs.txt /source/.ci/
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates python3-dev python3-venv \
 && /source/.ci/install-programs /programs \
 && rm -rf /var/lib/apt/lists/* /root/.npm \
 && micromamba clean --quiet --yes --all
ARG EXTRAS=dev,torch
ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL
ARG PIP_FIND_LINKS
ENV EXTRAS=$EXTRAS VENV=/venv LANG=C.UTF-8 PATH=$PATH:/programs/bin
WORKDIR /source
COPY . .
# The script's first run installs everything, so that later ones need no network.
RUN PIP_NO_CACHE_DIR=1 scripts/test --version
ENTRYPOINT ["/source/scripts/test"]
