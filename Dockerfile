# A whole cluster in one container, with its data in /data. docs/running.md says how to use it.
ARG PYTHON=3.13

FROM python:${PYTHON} AS build
ARG EXTRAS=s3
WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt Cython setuptools \
    && pip wheel --no-build-isolation --no-deps --wheel-dir dist .
RUN python -m venv /opt/hypercell \
    && /opt/hypercell/bin/pip install --no-cache-dir --only-binary :all: --constraint constraints.txt \
        "$(echo dist/*.whl)[${EXTRAS}]"

FROM python:${PYTHON}-slim
RUN groupadd --gid 10001 hypercell \
    && useradd --uid 10001 --gid 10001 --create-home --no-log-init hypercell \
    && install --directory --owner hypercell --group hypercell --mode 700 /data
COPY --from=build /opt/hypercell /opt/hypercell
COPY scripts/container-start /usr/local/bin/
ENV PATH=/opt/hypercell/bin:$PATH
USER 10001:10001
WORKDIR /home/hypercell
VOLUME /data
# CQL, the dashboard and Thrift.
EXPOSE 9042 15860 15867
# A cluster with only a warning still serves; the last line is the verdict. Recovery may have long logs to replay.
HEALTHCHECK --interval=15s --timeout=30s --start-period=10m \
    CMD said=$(hypercell status --dir /data --check 2>&1 >/dev/null) \
    || { echo "$said"; echo "$said" | tail -n 1 | grep -q '^warning:'; }
ENTRYPOINT ["container-start"]
