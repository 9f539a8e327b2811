# Built from the root of the repository, as compose.yaml does.
FROM python:3.13-slim
WORKDIR /src
COPY pyproject.toml README.md requirements-dev.txt ./
COPY layers/core layers/core
COPY examples/booking booking
RUN pip install --no-cache-dir . -r booking/requirements.txt -c requirements-dev.txt -c layers/core/requirements.txt
USER nobody
CMD ["uvicorn", "--app-dir", "booking", "--factory", "booking:create_app", "--host", "0.0.0.0", "--port", "8000"]
