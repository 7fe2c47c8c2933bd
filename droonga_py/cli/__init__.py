"""The `droonga` command.

People put `droonga search` in shell loops, so start-up time matters: only the chosen command's
module is imported, and rich only when there is a terminal to draw on.
"""
