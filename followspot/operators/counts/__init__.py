"""The table of counts, which the REST API, the `counts` sink and the report share."""
