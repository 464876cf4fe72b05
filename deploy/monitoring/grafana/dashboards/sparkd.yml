apiVersion: 1
providers:
  - name: sparkd
    folder: sparkd
    type: file
    options: {path: /etc/grafana/provisioning/dashboards}
