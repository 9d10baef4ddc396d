# docker build -f deploy/worker.Dockerfile -t tokenbus-worker:0.1.0 .
ARG VLLM_IMAGE=vllm/vllm-openai:v0.35.0

FROM ${VLLM_IMAGE}
ARG PINS=requirements/gpu.txt
ARG EXTRAS=audio,traces
# Few steps, since some storage drivers read all of the large base for each. .dockerignore picks the files.
COPY . /src
# vLLM was tested with the packages in its image, so the pins apply only to those that it lacks.
# Its Python is the system's for GPUs and a virtual environment's for CPUs.
# A new volume at /models takes that folder's owner. OpenShift runs another user, which must enter the home.
RUN cd /src && python="$(command -v python3)" \
    && uv pip list --python "$python" --format freeze | sed 's/==.*/==/; s/^/^/' >present.txt \
    && grep --invert-match --file present.txt "${PINS}" >lacking.txt \
    && uv pip install --python "$python" --no-cache --compile-bytecode --constraints lacking.txt ".[${EXTRAS}]" \
    && useradd --uid 10001 --user-group --no-log-init --create-home tokenbus \
    && chmod 755 /home/tokenbus && mkdir -p /models && chown tokenbus: /models
ENV HOME=/home/tokenbus HF_HOME=/models PYTHONUNBUFFERED=1
WORKDIR /home/tokenbus
USER 10001
ENTRYPOINT ["tokenbus"]
CMD ["worker"]
