topology: [example.com/block, example.com/rack]    # node labels, widest first
queues:
  research:
    namespaces: [research, lab-*]      # their pods come here, and may name a queue below
    weight: 2
    guaranteed: {nvidia.com/gpu: 32}
    max: {nvidia.com/gpu: 64}
    minRunTime: 10m
    budget: {per: month, resources: {nvidia.com/gpu: 10000h}}
    queues: {speech: {}, vision: {}}
plugins:                               # changes to the default policy, which otherwise stays
  reservations: {afterSeconds: 120}
