"""droonga-py beside OpenSearch and Groonga, on one workload, with every answer checked.

    python -m benchmarks --events 5000000 [--opensearch PATH] [--groonga PATH] [--only droonga]

The systems run one after another, on loopback, on the machine that also runs the sender.

    workload    the seeded events
    answers     what each query must return, worked out in plain Python
    payloads    the events in each wire format
    cache       payloads and answers, prepared once and kept on disk
    systems/    each store's setup and queries, behind one interface
    measure     the figures taken of every system, and the method
    extras      the further figures taken of droonga-py alone
    keyed       upserts, finds and handler calls, through the Python client
    mapping     a user's own code over every event, in the stores and in plain Python
    plugin      the adapters, the handler and the function that those use
    process     a server's processes: start, stop, CPU and memory
    wire        HTTP and forward protocol clients
    report      the Markdown tables
"""
