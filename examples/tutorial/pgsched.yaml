queues:
  research:
    namespaces: [research]
    max: {cpu: 40}
  production:
    namespaces: [production]
    guaranteed: {cpu: 16}
