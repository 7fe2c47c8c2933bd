"""The forward protocol on sockets: the input, and the output."""
