"""The Fluentd forward protocol, without I/O: bytes go in and requests come out."""
