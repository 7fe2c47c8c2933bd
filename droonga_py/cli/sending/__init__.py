"""The stages of `droonga send`. Each holds about one block of the input at a time.

source    a file or a pipe          -> blocks of text
lines     blocks of text            -> lines, or the objects of a JSON array
entries   a line                    -> a forward entry, with its time from `times`
delivery  entries                   -> chunks that the node has acked
report    what the user sees meanwhile and afterwards
"""
