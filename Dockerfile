# To add modules, build on this image: COPY them in, and set MODULES_DIR.
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
WORKDIR /source
COPY requirements.txt .
RUN python -m venv /opt/quarterdeck \
 && /opt/quarterdeck/bin/pip install --no-cache-dir --requirement requirements.txt
COPY . .
RUN /opt/quarterdeck/bin/pip install --no-cache-dir --no-deps . \
 && /opt/quarterdeck/bin/quarterdeck shell_lib > /shell_lib.sh
# The versions that the tests run, from conda-forge.
RUN QUARTERDECK_TOOLS_DIR=/tools /opt/quarterdeck/bin/python -m project.processes.tools helm kubernetes \
 && install -D --target-directory /programs /tools/helm-*/bin/helm /tools/kubernetes-*/bin/kubectl

FROM ${PYTHON_IMAGE}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends bash ca-certificates jq tini \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 quarterdeck \
 && useradd --uid 10001 --gid 10001 --home-dir /tmp --no-create-home quarterdeck \
 && install -d -o 10001 -g 10001 /data
COPY --from=build /opt/quarterdeck /opt/quarterdeck
COPY --from=build /programs/ /usr/local/bin/
COPY --from=build /shell_lib.sh /shell_lib.sh
ENV PATH=/opt/quarterdeck/bin:$PATH \
    QUARTERDECK_DATA_DIR=/data/quarterdeck
USER 10001:10001
RUN helm version && kubectl version --client && jq --version && quarterdeck --version
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["tini", "--", "quarterdeck"]
CMD ["serve", "--bind", "0.0.0.0:8000"]
