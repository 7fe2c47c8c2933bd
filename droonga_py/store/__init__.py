"""The durable files that the node itself keeps: its folder, logs and manifests."""
