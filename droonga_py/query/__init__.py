"""What can be asked: the query language and the plans of search and collect."""
