# A Debian, Ubuntu or nvidia/cuda image, with one g++ as the default compiler.
ARG BASE
FROM ${BASE}
ARG GCC

# NVIDIA's apt repository is not needed, and its rotated keys stop apt in older images.
RUN rm -f /etc/apt/sources.list.d/cuda*.list /etc/apt/sources.list.d/nvidia*.list \
    && apt-get -o Acquire::Retries=3 -o Acquire::Check-Valid-Until=false update \
    && DEBIAN_FRONTEND=noninteractive apt-get -o Acquire::Retries=3 install --yes \
        --no-install-recommends "g++-${GCC}" make \
    && rm -rf /var/lib/apt/lists/* \
    && for name in gcc cc; do ln -sf "/usr/bin/gcc-${GCC}" "/usr/local/bin/$name"; done \
    && for name in g++ c++; do ln -sf "/usr/bin/g++-${GCC}" "/usr/local/bin/$name"; done
