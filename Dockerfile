# The command line. It runs the local server, unless it is given another command such as `kafka watch -b broker:9092`.
FROM python:3.13-slim
WORKDIR /src
COPY pyproject.toml README.md requirements-dev.txt ./
COPY functions/kafka_scheduler/requirements.txt kafka.txt
COPY layers/core layers/core
RUN pip install --no-cache-dir . -c requirements-dev.txt -c layers/core/requirements.txt -c kafka.txt
RUN install -d -o nobody /data
USER nobody
VOLUME /data
EXPOSE 7170
ENTRYPOINT ["sandtimer"]
CMD ["dev", "--host", "0.0.0.0", "--data", "/data"]
