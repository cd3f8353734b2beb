self-hosted-runner:
  labels: [builder, publisher]
