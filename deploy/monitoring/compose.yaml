# Started by ./stack, which sets these variables. Both images are published for arm64 and amd64. The host's network lets
# Prometheus reach a controller on loopback.
services:
  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    network_mode: host
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --storage.tsdb.retention.size=5GB
      - --web.listen-address=${PROMETHEUS_ADDRESS:?start this with ./stack up}
    volumes:
      - ${SPARKD_MONITORING:?start this with ./stack up}/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    logging: &logging
      driver: local

  grafana:
    image: ${GRAFANA_IMAGE:-grafana/grafana:11.6.5}
    network_mode: host
    restart: unless-stopped
    environment:
      GF_SERVER_HTTP_ADDR: ${GRAFANA_HOST:-127.0.0.1}
      GF_SERVER_HTTP_PORT: ${GRAFANA_PORT:-3433}
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?start this with ./stack up}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/cluster.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      PROMETHEUS_ADDRESS: ${PROMETHEUS_ADDRESS}
    volumes:
      - ${SPARKD_MONITORING}/grafana:/etc/grafana/provisioning:ro
      - grafana:/var/lib/grafana
    logging: *logging

volumes:
  prometheus:
  grafana:
