apiVersion: 1
datasources:
  - name: Prometheus
    uid: sparkd
    type: prometheus
    access: proxy
    url: http://$PROMETHEUS_ADDRESS
    isDefault: true
    jsonData: {timeInterval: 5s}
