"""The limits on what a client may send. docs/operations.md lists them for users."""

KIB = 1 << 10
MIB = 1 << 20

FRAME_BYTES = 256 * MIB  # Fluentd's largest chunk; applies again after inflating
EVENT_BYTES = 16 * MIB
NESTING = 200
MESSAGE_WRAPPERS = 3  # the levels around a record in an `add`: envelope, body and list
MESSAGE_CONTAINERS = 500_000  # the node itself decodes a message, and these swell the most
TAG_BYTES = 1 * KIB

# Large input is cut into batches of about this size, which bounds memory in every later step.
# Receipts number those batches, so other sizes would break resends across an upgrade.
BATCH_BYTES = 2 * MIB
BATCH_EVENTS = 32_768
