# docker build -t grdpg .                             CUDA 13, CuPy and cuML
# docker build -t grdpg --build-arg EXTRAS=cuda13 .   without cuML
# docker run --rm --gpus all -u "$(id -u):$(id -g)" -v "$PWD:/data" grdpg cluster edges.csv
#
# CUDA's libraries come as wheels, so the host needs only a driver (580 or later).
# Without --gpus, the image runs on the CPU.

FROM python:3.14-slim AS build
ARG EXTRAS=cuda13,cuml
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY kernels kernels
COPY grdpg_gpu grdpg_gpu
RUN python -m venv /opt/grdpg && /opt/grdpg/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM python:3.14-slim
COPY --from=build /opt/grdpg /opt/grdpg
# Any user may write to /cache. A volume there keeps the compiled kernels between runs.
RUN useradd --uid 1000 --create-home grdpg \
    && install -d -o grdpg /data \
    && install -d -m 1777 /cache
ENV PATH=/opt/grdpg/bin:$PATH \
    NUMBA_CACHE_DIR=/cache/numba \
    CUPY_CACHE_DIR=/cache/cupy \
    MPLCONFIGDIR=/cache/matplotlib \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /data
ENTRYPOINT ["grdpg"]
CMD ["--help"]
