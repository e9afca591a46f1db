# Python, compilers and wheels are fetched in this stage, so the base needs no tools of its own.
FROM ${TOOLS} AS tools
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates python3-venv
COPY setup/ /setup/
RUN cat /setup/authorities.pem >> /etc/ssl/certs/ca-certificates.crt
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt PIP_CERT=/etc/ssl/certs/ca-certificates.crt
RUN python3 -m venv /tools && /tools/bin/pip install --quiet -r /setup/tools.txt
RUN /tools/bin/python /setup/conda.py /setup/conda.json
COPY requirements.txt /setup/
RUN cd /setup && /tools/bin/uv venv --python /bisectrix/python/bin/python3 /bisectrix/env \
    && /tools/bin/uv pip install --python /bisectrix/env --no-deps --no-cache -r requirements.txt

FROM base
COPY --from=tools /bisectrix /bisectrix
COPY --chown=1000:1000 work/ /work/
COPY run.sh /
USER 1000:1000
WORKDIR /work
ENTRYPOINT []
CMD ["bash", "/run.sh"]
