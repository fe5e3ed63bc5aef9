# A cluster to try pgsched on: PostgreSQL, a Kubernetes control plane, simulated nodes and two replicas.
# `docker compose up --wait` starts it. docs/install.md says how to connect.
name: pgsched

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile
  args:
    PYTHON_IMAGE: ${PYTHON_IMAGE:-python:3.11-slim-bookworm}

x-health: &health
  interval: 3s
  timeout: 10s
  retries: 5
  start_period: 2m

x-server: &server
  restart: unless-stopped
  volumes: ["keys:/keys:ro"]

x-replica: &replica
  <<: *server
  build: {<<: *build, target: scheduler}
  environment:
    PGSCHED_DATABASE_URL: postgresql://pgsched@postgres/pgsched
    PGPASSFILE: /keys/pgpass
    PGSCHED_KUBECONFIG: /keys/kubeconfig
    PGSCHED_LISTEN: 0.0.0.0:9080
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on:
    postgres: {condition: service_healthy}
    nodes: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9080/readyz')"]

services:
  # Makes the passwords and certificates on the first start, so that no two installations share any.
  keys:
    build: {<<: *build, target: sandbox}
    command: [keys, /keys, "${APISERVER_PORT:-16443}"]
    volumes: ["keys:/keys"]
    network_mode: none

  postgres:
    <<: *server
    image: ${POSTGRES_IMAGE:-postgres:18}
    environment:
      POSTGRES_USER: pgsched
      POSTGRES_PASSWORD_FILE: /keys/password
    volumes: ["keys:/keys:ro", "postgres:/var/lib/postgresql"]
    ports: ["127.0.0.1:${POSTGRES_PORT:-15432}:5432"]
    depends_on:
      keys: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pgsched]

  etcd:
    <<: *server
    image: ${ETCD_IMAGE:-registry.k8s.io/etcd:3.6.4-0}
    entrypoint:
      - etcd
      - --data-dir=/var/lib/etcd
      - --listen-client-urls=https://0.0.0.0:2379
      - --advertise-client-urls=https://etcd:2379
      - --cert-file=/keys/etcd.crt
      - --key-file=/keys/etcd.key
      - --trusted-ca-file=/keys/etcd.crt
      - --client-cert-auth
    environment:
      ETCDCTL_ENDPOINTS: https://127.0.0.1:2379
      ETCDCTL_CACERT: /keys/etcd.crt
      ETCDCTL_CERT: /keys/etcd.crt
      ETCDCTL_KEY: /keys/etcd.key
    volumes: ["keys:/keys:ro", "etcd:/var/lib/etcd"]
    depends_on:
      keys: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, etcdctl, endpoint, health]

  # Its image has no program that could probe it, so the health of `nodes` stands for it.
  apiserver:
    <<: *server
    image: ${APISERVER_IMAGE:-registry.k8s.io/kube-apiserver:v1.34.1}
    entrypoint:
      - kube-apiserver
      - --tls-cert-file=/keys/apiserver.crt
      - --tls-private-key-file=/keys/apiserver.key
      - --etcd-servers=https://etcd:2379
      - --etcd-cafile=/keys/etcd.crt
      - --etcd-certfile=/keys/etcd.crt
      - --etcd-keyfile=/keys/etcd.key
      - --token-auth-file=/keys/tokens.csv
      - --anonymous-auth=false
      - --authorization-mode=RBAC
      - --service-account-issuer=https://localhost
      - --service-account-key-file=/keys/service-accounts.key
      - --service-account-signing-key-file=/keys/service-accounts.key
      - --service-cluster-ip-range=10.96.0.0/24
      - --shutdown-watch-termination-grace-period=1s
      - --profiling=false
      # Both need watch progress notifications, which an older ETCD_IMAGE lacks.
      - --feature-gates=SizeBasedListCostEstimate=false,DetectCacheInconsistency=false
      # As in the sandbox: nobody untaints a simulated node, and a pod need not wait for its service account.
      - --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
    ports: ["127.0.0.1:${APISERVER_PORT:-16443}:6443"]
    depends_on:
      etcd: {condition: service_healthy}

  controller-manager:
    <<: *server
    image: ${CONTROLLER_MANAGER_IMAGE:-registry.k8s.io/kube-controller-manager:v1.34.1}
    entrypoint:
      - kube-controller-manager
      - --kubeconfig=/keys/kubeconfig
      # Simulated nodes send no heartbeats, so that controller would taint them all and have their pods evicted.
      - --controllers=*,-node-lifecycle-controller
      - --secure-port=0
      - --leader-elect=false
    depends_on:
      nodes: {condition: service_healthy}

  nodes:
    <<: *server
    build: {<<: *build, target: sandbox}
    command: [nodes, /keys, "--count=${NODES:-3}"]
    tmpfs: [/tmp]
    depends_on: [apiserver]
    healthcheck:
      <<: *health
      test: [CMD, test, -e, /tmp/ready]

  pgsched-1:
    <<: *replica
    ports: ["127.0.0.1:${PGSCHED_1_PORT:-9080}:9080"]

  pgsched-2:
    <<: *replica
    ports: ["127.0.0.1:${PGSCHED_2_PORT:-9081}:9080"]

volumes:
  keys:
  etcd:
  postgres:
