# DATA=/srv/study OUT=/srv/out MODELS=/srv/weights docker compose -f containers/compose.yaml run --rm validator --profile breast-er
# The service "cpu" is the same with no GPU. Build the image first, with "make image".
x-run: &run
  image: ${IMAGE:-validator}
  pull_policy: never
  user: ${RUN_AS:-1000:1000}
  read_only: true
  network_mode: none
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  # A folder that does not exist is an error: Docker would otherwise create it, empty and owned by root.
  volumes:
    - type: bind
      source: ${DATA:?set DATA to the folder of the study}
      target: /data
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ${MODELS:?set MODELS to the folder of weights}
      target: /models
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ${OUT:?set OUT to the folder for reports}
      target: /out
      bind: {create_host_path: false}

services:
  validator:
    <<: *run
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
  cpu: *run
