# A controller, a login node, and four leaves of three nodes. `make compose` writes the Slurm files
# into FOLDER and starts it. Each leaf is a network of its own, behind a router that shapes its uplink.

x-host: &host
  image: stagger-cluster
  init: true
  cap_add: [NET_ADMIN, SYS_NICE]
  stop_grace_period: 0s
  working_dir: ${FOLDER:?}/jobs
  volumes: ["${FOLDER}:${FOLDER}"]
  environment: { FOLDER: "${FOLDER}", SLURM_CONF: "${FOLDER}/etc/slurm.conf" }

x-leaf: &leaf
  <<: *host
  depends_on: [ctl]
  sysctls: { net.ipv4.ip_forward: 1 }

services:
  ctl: { <<: *host, hostname: ctl, networks: [spine] }
  login: { <<: *host, hostname: login, networks: [spine] }

  leaf-a: { <<: *leaf, hostname: leaf-a, networks: [spine, a] }
  a1: { <<: *host, hostname: a1, networks: [a] }
  a2: { <<: *host, hostname: a2, networks: [a] }
  a3: { <<: *host, hostname: a3, networks: [a] }

  leaf-b: { <<: *leaf, hostname: leaf-b, networks: [spine, b] }
  b1: { <<: *host, hostname: b1, networks: [b] }
  b2: { <<: *host, hostname: b2, networks: [b] }
  b3: { <<: *host, hostname: b3, networks: [b] }

  leaf-c: { <<: *leaf, hostname: leaf-c, networks: [spine, c] }
  c1: { <<: *host, hostname: c1, networks: [c] }
  c2: { <<: *host, hostname: c2, networks: [c] }
  c3: { <<: *host, hostname: c3, networks: [c] }

  leaf-d: { <<: *leaf, hostname: leaf-d, networks: [spine, d] }
  d1: { <<: *host, hostname: d1, networks: [d] }
  d2: { <<: *host, hostname: d2, networks: [d] }
  d3: { <<: *host, hostname: d3, networks: [d] }

networks: { spine: {}, a: {}, b: {}, c: {}, d: {} }
