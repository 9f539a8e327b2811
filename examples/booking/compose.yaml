# `docker compose up`. Neither service asks for credentials, so both are published to this machine only.
services:
  sandtimer:
    build:
      context: ../..
    # Other services call it by its name. To push to one of them, allow that one's name too.
    command: [dev, --host, 0.0.0.0, --data, /data, --allow-host, sandtimer]
    ports: ["127.0.0.1:7170:7170"]
    volumes: ["sandtimer:/data"]
    healthcheck:
      test: [CMD, sandtimer, topics, list]
      interval: 5s

  booking:
    build:
      context: ../..
      dockerfile: examples/booking/Dockerfile
    environment:
      SANDTIMER_URL: http://sandtimer:7170
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      sandtimer:
        condition: service_healthy

volumes:
  sandtimer:
