# The node applies this file when you save it. docs/catalog.md describes every key.

plugins: [plugins]

datasets:
  logs:
    partition: {time: 1d}

routes:
  - match: "**"
    dataset: logs
