global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # `stack` writes the two files from `sparkd page --json`.
  - job_name: sparkd
    authorization: {credentials_file: token}
    file_sd_configs:
      - files: [target.json]
