"""The Python client, over the forward port. See docs/client.md.

Without I/O:
    requests    each type of message, and how to read its reply
    results     rows and pages, and their Arrow form
    wire        frames, and failures as exceptions
    batching    events -> chunks
    session     what is unanswered, and when and where to send it again
    steps       what each method of a client does, and waits for

With it:
    link        a session's socket, served by a thread
    blocking    Client
    in_trio     AsyncClient
    log_handler LogHandler
"""
