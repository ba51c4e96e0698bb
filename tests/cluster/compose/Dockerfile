# One image for every host. The command and the core come built from build/; the shims and the
# packages are made here, for this image's Slurm.
ARG BASE=debian:trixie

FROM ${BASE} AS slurm
RUN apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    slurmctld slurmd slurm-client munge iproute2 procps prometheus prometheus-node-exporter curl > /dev/null

FROM slurm AS tools
RUN DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    gcc libc6-dev make dpkg-dev xz-utils > /dev/null
WORKDIR /src
COPY scripts/slurm-source scripts/
RUN scripts/slurm-source build/slurm-src

FROM tools AS packer
COPY . .
# Revision 2 is there to be upgraded to.
RUN make shims faulty-shims && packaging/deb /out/packages/1 && REVISION=2 packaging/deb /out/packages/2 \
    && mv build/faulty /out/ && cp tests/cluster/compose/start /out/

FROM slurm
COPY --from=packer /out /opt/lab
RUN dpkg --install /opt/lab/packages/1/*.deb
CMD ["/opt/lab/start"]
