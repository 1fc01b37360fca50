# pfsd bench on Python 3.6, with DAOS's client packages. It talks to the host's daos_agent.
# This image has not been built: see docs/docker.rst. BASE is Rocky Linux 8 or AlmaLinux 8.
#   docker build -f docker/daos-el8.Dockerfile -t pfsd-daos .
ARG BASE=rockylinux:8

FROM $BASE AS runtime
# Match the servers' release. 2.6 is the last that DAOS has validated on EL8.
ARG DAOS_REPO=https://packages.daos.io/v2.6/EL8/packages/x86_64/daos_packages.repo
ARG DAOS_KEY=https://packages.daos.io/RPM-GPG-KEY
ARG DAOS_PACKAGES=daos-client
RUN dnf install --assumeyes dnf-plugins-core epel-release python36 \
 && dnf config-manager --set-enabled powertools \
 && dnf config-manager --add-repo "$DAOS_REPO" \
 && rpm --import "$DAOS_KEY" \
 && dnf install --assumeyes $DAOS_PACKAGES \
 && dnf clean all
ENV LANG=C.UTF-8

FROM runtime AS build
RUN dnf install --assumeyes gcc python36-devel
ARG EXTRAS=torch,zstd,lz4
ARG PIP_INDEX_URL
COPY LICENSE MANIFEST.in README.rst pyproject.toml setup.py scripts/constraints.txt /source/
COPY parallel_fs_dataset /source/parallel_fs_dataset
# daos-client puts pydaos among the system's packages.
RUN python3.6 -m venv --system-site-packages /venv \
 && /venv/bin/pip install --no-cache-dir pip==21.3.1 \
 && /venv/bin/pip install --no-cache-dir --prefer-binary --constraint /source/constraints.txt \
        "/source${EXTRAS:+[$EXTRAS]}" \
 && /venv/bin/pfsd --version | grep "C scanner"

FROM runtime
COPY --from=build /venv /venv
ENV PATH=/venv/bin:$PATH DAOS_AGENT_DRPC_DIR=/var/run/daos_agent
ENTRYPOINT ["pfsd", "bench"]
CMD ["--help"]
