# From the top of the checkout: docker build --file deploy/Dockerfile --tag pgsched .
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
COPY . /source
RUN python -m venv /opt/pgsched && /opt/pgsched/bin/pip install --no-cache-dir /source

FROM ${PYTHON_IMAGE} AS base
# The official image ships the standard library without bytecode, and nothing can be written at run time.
RUN python -m compileall -q -x 'test|lib2to3' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/pgsched /opt/pgsched
ENV PATH=/opt/pgsched/bin:$PATH

# What docker-compose.yml runs beside the scheduler: the maker of its keys, and the simulated nodes.
FROM base AS sandbox
COPY . /source
RUN pip install --no-cache-dir '/source[sandbox]' && install -d -o 65532 -g 65532 /keys
USER 65532:65532
ENTRYPOINT ["python", "-m", "pgsched.sandbox.compose"]

FROM base AS scheduler
USER 65532:65532
ENTRYPOINT ["pgsched"]
CMD ["run"]
