# To add modules, build on this image: COPY them in, and set MODULES_DIR.
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
WORKDIR /source
# pip would pass over the authorities that a company's base image has added.
ENV PIP_CERT=${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}
COPY requirements.txt .
RUN python -m venv /opt/quarterdeck \
 && /opt/quarterdeck/bin/pip install --no-cache-dir --requirement requirements.txt
COPY . .
RUN /opt/quarterdeck/bin/pip install --no-cache-dir --no-deps . \
 && /opt/quarterdeck/bin/quarterdeck shell_lib > /shell_lib.sh
# The versions that the tests run, from conda-forge.
ARG CONDA_CHANNEL_ALIAS
RUN XDG_CACHE_HOME=/fetched /opt/quarterdeck/bin/python -m project.processes.tools helm kubectl \
 && install -D --target-directory /programs /fetched/quarterdeck/tools/*/bin/helm /fetched/quarterdeck/tools/*/bin/kubectl \
 && rm -r /fetched

FROM ${PYTHON_IMAGE}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends bash ca-certificates git jq openssh-client tini \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 quarterdeck \
 && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home quarterdeck \
 && install -d -o 10001 -g 10001 /data
# The base has no compiled standard library, and under a read-only root every Python process would compile it again.
RUN python -m compileall -q -x '/(tests?|site-packages)/' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/quarterdeck /opt/quarterdeck
COPY --from=build /programs/ /usr/local/bin/
COPY --from=build /shell_lib.sh /shell_lib.sh
ENV PATH=/opt/quarterdeck/bin:$PATH \
    QUARTERDECK_DATA_DIR=/data/quarterdeck
USER 10001:10001
RUN helm version && kubectl version --client && jq --version && git --version && quarterdeck --version
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["tini", "--", "quarterdeck"]
CMD ["serve", "--bind", "0.0.0.0:8000"]
