# docker build -f deploy/frontend.Dockerfile -t tokenbus-frontend:0.1.0 .
ARG PYTHON_IMAGE=python:3.13.18-slim-trixie

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
# Apart from the sources, so that a change to those downloads no library again.
COPY requirements/frontend.txt ./
RUN python3 -m venv /opt/tokenbus && /opt/tokenbus/bin/pip install --requirement frontend.txt
COPY pyproject.toml README.md LICENSE ./
COPY cli cli
COPY frontend frontend
COPY protocol protocol
COPY worker worker
RUN /opt/tokenbus/bin/pip install --constraint frontend.txt ".[traces]" \
    && /opt/tokenbus/bin/pip uninstall --yes pip

FROM ${PYTHON_IMAGE}
# A new volume at /keys starts as a copy of this folder: a key file that lets nobody in.
RUN useradd --uid 10001 --user-group --no-log-init tokenbus \
    && mkdir /keys && touch /keys/keys.toml && chown -R tokenbus: /keys
COPY --from=build /opt/tokenbus /opt/tokenbus
ENV PATH=/opt/tokenbus/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
EXPOSE 8000
ENTRYPOINT ["tokenbus"]
CMD ["frontend"]
