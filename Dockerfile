# See docs/deployment.md#in-a-container.
FROM python:3.14-slim

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --uid 1000 --create-home followspot \
    && install --directory --owner followspot --mode 700 /data \
    && install --directory /footage

USER followspot
# Downloaded detectors are kept with the data.
ENV HF_HOME=/data/models
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()"]
ENTRYPOINT ["followspot", "serve", "--host=0.0.0.0", "--data-dir=/data", "--media-root=/footage"]
